#version 450
// Dequantizes the rows that `indices` names, as an embedding lookup does.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
layout(binding = 1) readonly buffer Codes { int codes[]; };
layout(binding = 2) readonly buffer Indices { int indices[]; };
layout(binding = 3) writeonly buffer Values { float values[]; };

void main() {
  for (uint row = gl_WorkGroupID.x; row < rows; row += gl_NumWorkGroups.x) {
    const uint found = uint(indices[row]);
    const Channel channel = channels[found];
    for (uint column = gl_LocalInvocationID.x; column < columns; column += gl_WorkGroupSize.x) {
      values[row * columns + column] = float(codes[found * columns + column] - channel.zero_point) * channel.scale;
    }
  }
}
