#version 450
// Quantizes each row to the range of int8. A code takes 32 bits.
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
layout(binding = 1) readonly buffer Values { float values[]; };
layout(binding = 2) writeonly buffer Codes { int codes[]; };

void main() {
  for (uint row = gl_WorkGroupID.x; row < rows; row += gl_NumWorkGroups.x) {
    const Channel channel = channels[row];
    for (uint column = gl_LocalInvocationID.x; column < columns; column += gl_WorkGroupSize.x) {
      const uint i = row * columns + column;
      // Clamped as a float, because converting one that is too large for an int is undefined.
      codes[i] = int(clamp(roundEven(values[i] * channel.reciprocal) + float(channel.zero_point), -128.0, 127.0));
    }
  }
}
