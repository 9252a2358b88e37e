#version 450
// Quantizes each row to the range of int8, with a work group for each row. A code takes 32 bits.
layout(local_size_x = 64) in;
layout(push_constant) uniform Shape { uint columns; };
layout(binding = 0) readonly buffer Values { float values[]; };
// From the host, since Vulkan rounds a product correctly but lets a quotient be 2.5 ULP off.
layout(binding = 1) readonly buffer Reciprocals { float reciprocals[]; };
layout(binding = 2) readonly buffer ZeroPoints { int zero_points[]; };
layout(binding = 3) writeonly buffer Codes { int codes[]; };

void main() {
  const uint row = gl_WorkGroupID.x;
  for (uint column = gl_LocalInvocationID.x; column < columns; column += gl_WorkGroupSize.x) {
    const uint i = row * columns + column;
    // Clamped as a float, because converting one that is too large for an int is undefined.
    codes[i] = int(clamp(roundEven(values[i] * reciprocals[row]) + float(zero_points[row]), -128.0, 127.0));
  }
}
