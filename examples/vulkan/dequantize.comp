#version 450
// Dequantizes the rows that `indices` names, as an embedding lookup does, with a work group for each index.
layout(local_size_x = 64) in;
layout(push_constant) uniform Shape { uint columns; };
layout(binding = 0) readonly buffer Codes { int codes[]; };
layout(binding = 1) readonly buffer Scales { float scales[]; };
layout(binding = 2) readonly buffer ZeroPoints { int zero_points[]; };
layout(binding = 3) readonly buffer Indices { int indices[]; };
layout(binding = 4) writeonly buffer Values { float values[]; };

void main() {
  const uint row = uint(indices[gl_WorkGroupID.x]);
  for (uint column = gl_LocalInvocationID.x; column < columns; column += gl_WorkGroupSize.x) {
    values[gl_WorkGroupID.x * columns + column] = float(codes[row * columns + column] - zero_points[row]) * scales[row];
  }
}
