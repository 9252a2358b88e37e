// A program written against what version 0.2 adds to choosing and to schemes. It is frozen: if it stops compiling or
// passing, mend the library.
#include <cstdint>
#include <fewbits/qparams.hpp>
#include <vector>

namespace fb = fewbits;

static_assert(static_cast<int>(fb::errc::scale_shape) == 44 && static_cast<int>(fb::errc::zero_point_shape) == 45 &&
              static_cast<int>(fb::errc::range_shape) == 46);

int main() {
  const std::vector<fb::range> ranges(6, {-65504, 3});
  std::vector<float> scales(6);
  const bool stays_finite =
      fb::choose_qparams<std::int8_t>(ranges, fb::per_token(scales), fb::measured_from<fb::f16>{}).ok() &&
      scales[0] == 511.75f;

  const auto transposed = fb::per_token(fb::view(scales.data(), {2, 3}));
  const bool is_refused =
      fb::choose_qparams<std::int8_t>(fb::view(ranges.data(), {3, 2}), transposed).code == fb::errc::scale_shape;

  const auto kept = fb::per_token(std::vector<float>(6));
  return stays_finite && is_refused && fb::choose_qparams<std::int8_t>(ranges, kept).ok() ? 0 : 1;
}
