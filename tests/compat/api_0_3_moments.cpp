// A program written against the 8-bit moments that version 0.3 adds. It is frozen: if it stops compiling or passing,
// mend the library.
#include <fewbits/fewbits.hpp>
#include <vector>

namespace fb = fewbits;

static_assert(fb::moment_scale_count({2, 300}) == 12);

int main() {
  // A state that this version saved.
  std::vector<std::int8_t> first{127, -64, 0};
  std::vector<std::uint8_t> second{0, 255, 0};
  std::vector<float> scales{1, 4, 127};
  const auto moments = fb::quantized_moments(first, second, scales);
  std::vector<float> m(3), v(3);
  if (!fb::dequantize_moments(moments, m, v).ok()) return 1;
  if (m != std::vector<float>{127, -128, 0} || v != std::vector<float>{1, 4, 1}) return 2;
  if (!fb::quantize_moments(m, v, moments).ok() || first[1] != -64 || second[1] != 255 || scales[2] != 127) return 3;

  const std::vector<float> gradients{1, -2, 3};
  std::vector<float> parameters(3);
  const fb::adamw optimizer{0.1, 0.5, 0.5};
  if (!fb::adam_step(gradients, parameters, moments, optimizer, fb::step{2}, fb::stochastic{1, 2}).ok()) return 4;
  return first == std::vector<std::int8_t>{127, -65, 1} && second == std::vector<std::uint8_t>{0, 227, 255} ? 0 : 5;
}
