// What both shaders share. A work group takes every so many rows, since a device may allow only 65,535 groups.
#extension GL_EXT_spirv_intrinsics : require

// RoundingModeRTE for 32 bits. Without it, a "correctly rounded" product may be either neighbour.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4467], 4462, 32);

layout(local_size_x = 64) in;
layout(push_constant) uniform Shape { uint rows; uint columns; };

// In one buffer, since a device may allow a shader only four.
struct Channel {
  float scale;
  float reciprocal;  // from the host, since Vulkan lets a quotient be 2.5 ULP off
  int zero_point;
};
layout(binding = 0) readonly buffer Channels { Channel channels[]; };
