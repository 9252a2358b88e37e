// Quantizing and dequantizing one value, and the rules that the kernels share with it. Floats are fp32 patterns.
#pragma once

#include "scaling.hpp"

namespace fewbits::detail {
namespace {

struct code_rule {
  i32 qmin;
  i32 qmax;
  bool divides;
  bool reports_non_finite;
  bool reports_overflow;
  u32 largest_steps;  // then the largest magnitude that a float code takes without saturating
};

/// How scales and zero points become entries.
struct qparam_rule {
  u32 least_scale;   // the smallest valid magnitude
  u32 tensor_scale;  // multiplies every scale
  u32 tensor_inverse;
  i32 lowest_zero;
  i32 highest_zero;
  u32 bias;  // `integer_magic` when quantizing to integers of up to 16 bits, which saves that kernel an operation
  bool inverts;
  bool allows_zero;
  bool allows_nan;  // with which the block formats mark a whole block
};

/// What to multiply or divide by, so that a scale of 0 turns every finite value into a zero.
FEWBITS_ANYWHERE constexpr u32 factor_for_zero(bool inverts) { return inverts ? 0 : fp32_infinity; }

/// Apart and pure, so that a compiler takes it out of a loop over values with one scale.
FEWBITS_PURE FEWBITS_CONSTEXPR u32 reciprocal_factor(u32 scale) {
  return scale << 1 == 0 ? factor_for_zero(true) : scaled_pattern<true>(fp32_one, scale);
}

/// `v` as a whole number, perhaps cut off beyond the reach of every code and zero point. NaN counts as 0.
template <int Bits, class Integer>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR Integer whole_steps(u32 v, int draw) {
  if (Bits <= 16 && draw == no_draw) return nearest_integer(v);
  const u32 size = lesser(size_unless_nan(v), power_of_two<Bits + 1>);
  Integer steps = 0;
  if constexpr (Bits <= 8) {
    // With 16 added to the exponent, the nearest integer has the whole steps and then 16 bits of the fraction.
    steps = static_cast<Integer>(rounded_by(nearest_integer(size + (16 << 23)), draw));
  } else {
    // Raised by 28 places, so that every shift is to the right.
    const u64 significand = u64{(size & 0x007FFFFF) | 0x00800000} << 28;
    const int places = 150 + 28 - static_cast<int>(size >> 23);
    steps = static_cast<Integer>(draw == no_draw ? shifted_to_nearest(significand, places)
                                                 : rounded_by(shifted_to_nearest(significand, places - 16), draw));
  }
  const auto sign = static_cast<Integer>(v >> 31);
  return (steps ^ -sign) + sign;
}

/// The code for `v`, which is `x` over its scale. The zero point fits `Code`. An integer is not cut to its width.
template <class Code>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR u32 code_for(u32 v, u32 x, i32 zero_point, const code_rule& rule, int draw) {
  if constexpr (format<Code>::is_float) {
    const bool is_nan = (v & fp32_magnitude) > fp32_infinity;
    return converted<float, Code>(is_nan ? x | fp32_nan : v, draw, true);
  } else {
    using integer = std::conditional_t<format<Code>::bits <= 16, i32, i64>;
    const integer zero = zero_point;
    const auto steps = whole_steps<format<Code>::bits, integer>(v, draw);
    return static_cast<u32>(clamped<integer>(steps, rule.qmin - zero, rule.qmax - zero) + zero);
  }
}

/// Whether the code nearest to `v` lies outside the range. NaN has none.
template <class Code>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR bool overflows_codes(u32 v, i32 zero_point, const code_rule& rule) {
  if constexpr (format<Code>::is_float) {
    return size_unless_nan(v) > rule.largest_steps;
  } else {
    const i64 code = whole_steps<format<Code>::bits, i64>(v, no_draw) + zero_point;
    return code < rule.qmin || code > rule.qmax;
  }
}

/// The greatest value that takes level `k` of a code book.
inline u32 book_bound(const float* levels, int count, int k) {
  if (k + 1 >= count) return fp32_infinity;
  return strict::bits(strict::add(strict::mul(levels[k], 0.5F), strict::mul(levels[k + 1], 0.5F)));
}

/// An integer's value, from a pattern with anything above its bits.
FEWBITS_ANYWHERE constexpr i32 integer_in(u32 pattern, int bits, bool is_signed) {
  const u32 raised = pattern << (32 - bits);
  return is_signed ? static_cast<i32>(raised) >> (32 - bits) : static_cast<i32>(raised >> (32 - bits));
}

/// `code - zero_point`, rounded once.
template <class Code>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR u32 level_of(u32 code, i32 zero_point) {
  using row = format<Code>;
  if constexpr (row::is_float) {
    return single_pattern<Code>(code);
  } else if constexpr (row::bits <= 16) {
    return same_bits<u32>(static_cast<float>(integer_in(code, row::bits, row::is_signed) - zero_point));
  } else {
    return single_pattern<double>(same_bits<u64>(static_cast<double>(i64{static_cast<i32>(code)} - zero_point)));
  }
}

}  // namespace
}  // namespace fewbits::detail
