// int8 with scales that are already known: one for the tensor, then one for each row.
#include <cstdint>
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  const std::vector<float> weights{0.011f, -0.024f, 0.05f, 4.0f, -9.0f, 12.7f};  // a quiet row and a loud one
  const fb::view matrix(weights.data(), {2, 3});
  std::vector<std::int8_t> codes(weights.size());
  std::vector<float> back(weights.size());

  const auto round_trip = [&](const char* label, const auto& scheme) {
    check(fb::quantize(matrix, codes, scheme, fb::qrange{-127, 127}));
    check(fb::dequantize(fb::view(codes.data(), {2, 3}), back, scheme));
    std::printf("%s:", label);
    for (std::size_t i = 0; i < codes.size(); ++i) std::printf(" %d (%.3f)", codes[i], back[i]);
    std::printf("\n");
  };

  round_trip("per tensor", fb::per_tensor{0.1f, 0});  // the scale and the zero point
  const std::vector<float> scales{0.001f, 0.1f};
  round_trip("per channel", fb::per_channel(scales, /*axis=*/0));
}

// Prints:
//   per tensor: 0 (0.000) 0 (0.000) 0 (0.000) 40 (4.000) -90 (-9.000) 127 (12.700)
//   per channel: 11 (0.011) -24 (-0.024) 50 (0.050) 40 (4.000) -90 (-9.000) 127 (12.700)
