// The numbers that a block of 8-bit moments shares. Floats are their fp32 patterns.
#pragma once

#include "patterns.hpp"

namespace fewbits::detail {
namespace {

/// The 256 evenly spaced patterns that a block's second moments may have. Patterns grow as the logarithm does.
struct square_levels {
  u32 least;
  u32 largest;
  u32 gap;
};

FEWBITS_INLINE square_levels levels_between(u32 least, u32 largest) {
  return {least, largest, (largest - least) / 255 + 1};
}

/// From a block's first two scales, which may be any patterns.
FEWBITS_INLINE square_levels stored_levels(u32 least, u32 largest) {
  largest = lesser(largest, fp32_largest);
  return levels_between(lesser(least, largest), largest);
}

/// For valid second moments with these extremes. The levels span 32 binades at most, so that a zero does not spread
/// them thin, and only a block of zeros has 0 among them.
FEWBITS_INLINE square_levels chosen_levels(u32 least, u32 largest) {
  constexpr u32 widest = 32 << 23;
  return levels_between(lesser(greater(least, largest > widest ? largest - widest : 1), largest), largest);
}

/// The bounds of a block's third scale, the largest ratio of a first moment to the root of its second.
constexpr u32 least_ratio = power_of_two<-40>;
constexpr u32 largest_ratio = power_of_two<40>;

/// The bits of a code's fraction, to which its dither is added.
constexpr int square_fraction_bits = 14;
constexpr int ratio_fraction_bits = 8;

constexpr i32 largest_ratio_code = 127;

/// The draw whose dither, 0x8080, is half a level for both moments.
constexpr u16 middle_draw = 0x7F7F;

}  // namespace
}  // namespace fewbits::detail
