// Moves the scale of a group that would come back as infinity in its values' own type. Only groups near the end of
// that type get here, so it takes them one at a time. docs/numerics.md has the rule.
#pragma once

#include "../describe/codes.hpp"
#include "dispatch.hpp"

namespace fewbits::detail {
namespace {

/// Groups whose peak is at most this are safe: a value comes back within a step, and a step is at most twice the peak
/// unless `min_scale` raised it.
FEWBITS_INLINE u32 safe_peak(const checked_choice& how) {
  const u32 quarter = largest_in_fp32(how.values) - (2U << 23);
  return how.rule.least_scale > quarter ? 0 : quarter;
}

/// What becomes of the two ends of one group. Numbers are fp32 patterns of magnitudes, so they compare as integers.
class group_ends {
 public:
  group_ends(const checked_choice& how, u32 depth, u32 height) : how_(how), depth_(depth), height_(height) {}

  /// For the recipes.
  void keep_finite(u32& scale, u32& zero) const {
    u32 lower = scale;
    while (overflows(lower, zero)) lower = largest_scale_for(farthest_code(lower, zero));
    if (lower != scale && (lower < how_.rule.least_scale || !covers(lower, zero))) {
      const u32 limit = lesser(scale + (1U << 23), how_.rule.stored_largest);
      // bf16's numbers, which every type of scale holds at this size.
      for (u32 higher = (scale | 0xFFFF) + 1; higher <= limit; higher += 0x10000) {
        const u32 its_zero = scalar::zero_point_for({depth_}, {higher}, how_.rule).raw;
        if (overflows(higher, its_zero)) continue;
        scale = higher;
        zero = its_zero;
        return;
      }
    }
    scale = lower;
  }

  /// For MX and NVFP4, whose scales are patterns of `Scale`. It leaves the least normal one as it is.
  template <class Scale>
  void keep_block_finite(u32& pattern) const {
    constexpr u32 least = 1U << format<Scale>::mantissa_bits;
    while (pattern > least && overflows(scalar::decode<Scale>({pattern}).raw, 0)) --pattern;
  }

 private:
  static u32 product(u32 a, u32 b) { return fmul(scalar::vec{a}, scalar::vec{b}).raw; }
  static u32 quotient(u32 a, u32 b) { return fdiv(scalar::vec{a}, scalar::vec{b}).raw; }
  static u32 from_integer(i64 value) { return strict::bits(strict::to_single(strict::from_integer(value))); }

  /// `v` rounded to a code: to nearest, or as far out as any draw takes it.
  [[nodiscard]] u32 rounded(u32 v) const {
    // Integers are spaced as a float type whose subnormals reach up to 2^23.
    const int mantissa_bits = how_.code.is_float ? how_.code.mantissa_bits : 23;
    const u32 least_normal = static_cast<u32>(127 + (how_.code.is_float ? how_.code.min_exponent : 23)) << 23;
    const u32 gap = greater(v & fp32_infinity, least_normal) - (static_cast<u32>(mantissa_bits) << 23);
    const scalar::vec gaps{quotient(v, gap)};
    const scalar::vec magic{gaps.raw < power_of_two<23> ? power_of_two<23> : 0};
    return product(gap, (how_.has_draws ? scalar::round_by_draw(gaps, {0}) : fsub(fadd(gaps, magic), magic)).raw);
  }

  /// The most steps from the zero point that either end takes, under either `arithmetic`.
  [[nodiscard]] u32 farthest_code(u32 scale, u32 zero) const {
    const choice& rule = how_.rule;
    const u32 reciprocal = quotient(quotient(fp32_one, rule.tensor_scale), scale);
    const auto steps = [&](u32 end, i64 room) {
      const u32 v = greater(quotient(end, product(rule.tensor_scale, scale)), product(end, reciprocal));
      return rounded(lesser(v, how_.code.is_float ? rule.divisor : from_integer(room)));
    };
    const i64 middle = static_cast<i32>(zero);
    return greater(steps(depth_, middle - rule.qmin), steps(height_, rule.qmax - middle));
  }

  [[nodiscard]] bool overflows(u32 scale, u32 zero) const {
    const u32 largest = largest_in_fp32(how_.values);
    // Rounding gives infinity from half a last place past the largest value, whose lowest set bit is that place.
    const u32 threshold = largest + ((largest & (0 - largest)) + 1) / 2;
    return product(farthest_code(scale, zero), product(how_.rule.tensor_scale, scale)) >= threshold;
  }

  [[nodiscard]] bool covers(u32 scale, u32 zero) const {
    return !scalar::falls_short({scale}, {zero}, {depth_}, {height_}, how_.rule).raw;
  }

  /// The largest scale, as stored, under which `code` is at most the largest value.
  [[nodiscard]] u32 largest_scale_for(u32 code) const {
    const u32 largest = largest_in_fp32(how_.values);
    const u32 unit = how_.rule.stored_unit;
    // The quotient is within half a place, so the scale is this one or just under.
    u32 scale = lesser((quotient(largest, code) + 1) & (0 - unit), how_.rule.stored_largest);
    while (product(code, scale) > largest) scale -= unit;
    return scale;
  }

  const checked_choice& how_;
  u32 depth_;
  u32 height_;
};

/// Corrects what a recipe's kernel chose for `count` groups.
FEWBITS_COLD inline void keep_finite(const checked_choice& how, extremes ranges, i64 count, chosen_params chosen) {
  for (i64 i = 0; i < count; ++i) {
    const u32 peak = scalar::peak_at(ranges, i).raw;
    if (peak <= safe_peak(how) || peak > fp32_largest) continue;
    const group_ends group(how, ranges.lows[i] & fp32_magnitude, ranges.highs[i]);
    u32& scale = chosen.scales[i];
    const u32 before = scale;
    if (how.family == scheme_family::mx) {
      group.keep_block_finite<e8m0fnu>(scale);
    } else if (how.family == scheme_family::nvfp4) {
      group.keep_block_finite<e4m3fn>(scale);
    } else if (i > 0 && ranges.lows[i] == ranges.lows[i - 1] && ranges.highs[i] == ranges.highs[i - 1]) {
      // A mask's groups are mostly alike.
      scale = chosen.scales[i - 1];
      chosen.zeros[i] = chosen.zeros[i - 1];
    } else {
      group.keep_finite(scale, chosen.zeros[i]);
    }
    if (scale != before) chosen.exact_scales[i] = strict::bits(strict::to_double(bit_cast<float>(scale)));
  }
}

}  // namespace
}  // namespace fewbits::detail
