// A program written against the error-compensated rounding that version 0.3 adds. It is frozen: if it stops compiling
// or passing, mend the library.
#include <fewbits/compensation.hpp>
#include <numeric>
#include <vector>

namespace fb = fewbits;

int main() {
  // Every step makes up for all the errors so far.
  std::vector<float> weights(32, 0.25F);
  weights[31] = -8;
  const std::vector<float> factor(32 * 32, 1);
  std::vector<std::int32_t> order(32);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::uint8_t> workspace(fb::compensation_workspace_size(32));
  const auto matrix = fb::view(weights.data(), {1, 32});

  std::vector<std::int8_t> codes(32);
  if (!fb::quantize_compensated(matrix, codes, fb::per_tensor(1.0), factor, order, workspace).ok()) return 1;
  if (codes[1] != 0 || codes[2] != 1 || std::accumulate(codes.begin(), codes.end(), 0) != 0) return 2;

  std::vector<fb::ggml::q4_0> blocks(1);
  if (!fb::encode_compensated(matrix, blocks, factor, order, workspace).ok()) return 3;
  if (blocks[0].scale.bits != 0x3C00 || (blocks[0].codes[2] & 15) != 9) return 4;

  order[5] = 4;
  const fb::status refused = fb::encode_compensated(matrix, blocks, factor, order, workspace);
  return refused.code == fb::errc::invalid_order && refused.index == 5 ? 0 : 5;
}
