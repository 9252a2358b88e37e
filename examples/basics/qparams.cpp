// Letting the library choose scales: from calibration batches, and for each token as it is quantized.
#include <array>
#include <cstdint>
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  const std::vector<std::vector<float>> batches{{0.5f, -1.0f, 2.0f, 0.0f}, {4.1f, 1.0f, -0.5f, 0.25f}};
  std::array<fb::range, 1> seen{};
  for (const auto& batch : batches) check(fb::measure_ranges(batch, seen, fb::by_tensor{}, fb::accumulate));
  fb::per_tensor chosen{};
  check(fb::choose_qparams<std::uint8_t>(seen, chosen));
  std::printf("calibrated to [%g, %g]: scale %.4f, zero point %d\n", seen[0].lo, seen[0].hi, chosen.scale,
              static_cast<int>(chosen.zero_point));

  const fb::view tokens(batches[1].data(), {2, 2});
  std::array<std::int8_t, 4> codes{};
  std::array<float, 2> scales{};
  check(fb::quantize_dynamic(tokens, codes, fb::per_token(scales), fb::recipe::symmetric, fb::qrange{-127, 127}));
  for (std::size_t token = 0; token < 2; ++token) {
    std::printf("token %zu: scale %.4f, codes %d %d\n", token, scales[token], codes[2 * token], codes[2 * token + 1]);
  }
}

// Prints:
//   calibrated to [-1, 4.1]: scale 0.0200, zero point 50
//   token 0: scale 0.0323, codes 127 31
//   token 1: scale 0.0039, codes -127 64
