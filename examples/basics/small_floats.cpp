// One ramp of values in fp8, and in MXFP4: packed 4-bit floats under a power of two for each 32 of them.
#include <array>
#include <cstdio>
#include <fewbits/fewbits.hpp>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  std::array<float, 64> values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = 0.375f * static_cast<float>(i);
  std::array<float, 64> back{};
  const auto show = [&](const char* label, std::size_t bytes) {
    fb::error_report report{};
    check(fb::measure_error(values, back, report));
    std::printf("%s: %zu bytes, %g became %g, SNR %.1f dB\n", label, bytes, values[25], back[25], report.snr_db);
  };

  std::array<fb::e4m3fn, 64> eight{};
  check(fb::convert(values, eight, fb::overflow::saturate));
  check(fb::convert(eight, back));
  show("e4m3fn", sizeof eight);

  std::array<fb::e2m1x2, 32> four{};
  std::array<fb::e8m0fnu, 2> scales{};
  check(fb::quantize_dynamic(values, four, fb::mx(scales)));
  check(fb::dequantize(four, back, fb::mx(scales)));
  show("MXFP4", sizeof four + sizeof scales);
}

// Prints:
//   e4m3fn: 64 bytes, 9.375 became 9, SNR 31.2 dB
//   MXFP4: 34 bytes, 9.375 became 8, SNR 19.1 dB
