// The numbers that a block of 8-bit moments shares. Floats are their fp32 patterns.
#pragma once

#include "../../moments.hpp"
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

/// What takes a distance from the least level, in patterns, to a code with its fraction.
FEWBITS_INLINE u32 square_factor(const square_levels& levels) {
  return strict::bits(strict::div(float{1 << square_fraction_bits}, strict::from_word(static_cast<i32>(levels.gap))));
}

/// The same for a ratio, in a block whose `largest` is this.
FEWBITS_INLINE u32 ratio_factor(u32 largest) {
  return strict::bits(strict::div(float{largest_ratio_code << ratio_fraction_bits}, from_pattern<float>(largest)));
}

/// Half a level for both moments, which rounds them to nearest.
constexpr u16 middle_dither = 0x8080;

/// What a block's codes stand for.
struct block_levels {
  square_levels squares;
  u32 ratio_gap;
};

/// A block's three scales may be any patterns.
FEWBITS_INLINE block_levels read_scales(const byte* scales) {
  const u32 largest = lesser(read_as<u32>(scales + 4), fp32_largest);
  const auto ratio = from_pattern<float>(lesser(read_as<u32>(scales + 8), largest_ratio));
  return {levels_between(lesser(read_as<u32>(scales), largest), largest),
          strict::bits(strict::div(ratio, float{largest_ratio_code}))};
}

FEWBITS_INLINE void write_scales(byte* scales, const square_levels& levels, u32 ratio) {
  copy_bytes(scales, &levels.least, 4);
  copy_bytes(scales + 4, &levels.largest, 4);
  copy_bytes(scales + 8, &ratio, 4);
}

}  // namespace
}  // namespace fewbits::detail
