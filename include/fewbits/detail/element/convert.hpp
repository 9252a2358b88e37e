// Converts one float of any type to any other, by way of a `Word`: the pattern of an fp32 or an fp64 number. Nothing
// here depends on the floating-point mode.
//
// When an `element_type` is known at compile time, the tests of its fields fold away. Every test of a value selects
// between results and does not branch. That lets a CPU's loop be vectorised, and keeps nvcc from copying the whole
// generator into each branch that uses a draw.
#pragma once

#include "element_type.hpp"
#include "patterns.hpp"

namespace fewbits::detail {
namespace {

/// A draw is a random number of 16 bits for stochastic rounding. This one means rounding to nearest.
constexpr int no_draw = -1;

template <class Word>
struct word_format : format<std::conditional_t<sizeof(Word) == 8, double, float>> {
  using number = std::conditional_t<sizeof(Word) == 8, double, float>;
  static constexpr Word sign = Word{1} << format<number>::magnitude_bits;
  static constexpr Word leading_bit = Word{1} << format<number>::mantissa_bits;
  static constexpr Word infinity = sign - leading_bit;
};

/// `value / 2^count`, to nearest with ties to even. `count` is at least 1, and adding 2^(count - 1) must not overflow.
template <class Word>
FEWBITS_ANYWHERE constexpr Word shifted_to_nearest(Word value, int count) {
  count = lesser(count, word_format<Word>::magnitude_bits);
  // Adding just under a half, and one more if the lowest kept bit is odd, carries exactly when the result rounds up.
  return (value + ((Word{1} << (count - 1)) - 1) + (value >> count & 1)) >> count;
}

/// Rounds off 16 bits of fraction, upwards if `draw` is less than them. Adding its complement carries exactly then.
template <class Word>
FEWBITS_ANYWHERE constexpr Word rounded_stochastically(Word fixed_point, int draw) {
  return (fixed_point + static_cast<Word>(draw ^ 0xFFFF)) >> 16;
}

/// Widens a pattern of `type` to a `Word`, which must hold its value exactly. A NaN becomes quiet, and keeps its
/// payload only if `type` has at least 16 bits.
template <class Word>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR Word widened_pattern(Word pattern, const element_type& type) {
  using wide = word_format<Word>;
  const int least_field = wide::bias + type.min_exponent;
  const Word sign = type.is_signed ? pattern >> type.magnitude_bits << wide::magnitude_bits : 0;
  const Word magnitude = pattern & ((Word{1} << type.magnitude_bits) - 1);
  const Word shifted = magnitude << (wide::mantissa_bits - type.mantissa_bits);
  Word result = shifted + (static_cast<Word>(least_field - (type.is_signed ? 1 : 0)) << wide::mantissa_bits);
  if (!type.is_signed) {
    // e8m0 has no subnormals, but its least number, 2^-127, is subnormal in fp32.
    result = greater(result, wide::leading_bit / 2);
  } else if (least_field != 1) {
    // A subnormal is a small integer times the least subnormal, and that integer converts to a float exactly.
    const auto units = same_bits<Word>(static_cast<typename wide::number>(static_cast<i32>(magnitude)));
    const Word subnormal = units + (static_cast<Word>(type.min_exponent - type.mantissa_bits) << wide::mantissa_bits);
    result = shifted >= wide::leading_bit ? result : magnitude == 0 ? 0 : subnormal;
    result = type.has_infinity && magnitude == type.max_code + 1 ? wide::infinity : result;
  }
  const bool is_nan = type.has_negative_zero || !type.is_signed
                          ? magnitude > type.max_code + (type.has_infinity ? 1 : 0)
                          : (sign | magnitude) == wide::sign;
  const Word nan = wide::infinity | wide::leading_bit / 2 | (type.bits >= 16 ? shifted : 0);
  return sign | (is_nan ? nan : result);
}

/// The code for a magnitude, or `type.max_code + 1` if it is too large. An unsigned type needs fp64.
template <class Word>
FEWBITS_ANYWHERE constexpr Word rounded_magnitude(Word magnitude, const element_type& type, int draw) {
  using wide = word_format<Word>;
  const int unused = wide::mantissa_bits - type.mantissa_bits;
  const int least_field = wide::bias + type.min_exponent;
  const auto rebased = [](int field) FEWBITS_HOT { return static_cast<Word>(field - 1) << wide::mantissa_bits; };
  // With no code for zero, an unsigned type's codes are one lower than the others'.
  magnitude =
      lesser(magnitude, (static_cast<Word>(type.max_code + (type.is_signed ? 1 : 2)) << unused) + rebased(least_field));
  if (unused == 0) return magnitude;
  if (least_field == 1)
    return draw == no_draw ? shifted_to_nearest(magnitude, unused) : rounded_stochastically(magnitude, draw);  // bf16
  // A result that is normal in `type` is rebiased, and a carry from rounding then goes into its exponent. A subnormal
  // one keeps only its significand, of which more bits are dropped.
  const int field = lesser(static_cast<int>(magnitude >> wide::mantissa_bits), least_field);
  const Word units = magnitude - rebased(field);
  const int dropped = unused + least_field - field;
  // f16 drops fewer bits than a draw has, so `room` pads them. In a type without a mantissa the lowest kept bit is the
  // leading 1, which is odd, so ties go up.
  const int room = greater(17 - unused, 0);
  const Word code = draw == no_draw
                        ? shifted_to_nearest(units | (type.mantissa_bits == 0 ? 1 : 0), dropped)
                        : rounded_stochastically(shifted_to_nearest(units << room, dropped + room - 16), draw);
  return type.is_signed || code == 0 ? code : code - 1;
}

/// Rounds a `Word` to `type` by the rules of `convert`. `type` must be narrower than the `Word`, or be fp64.
template <class Word>
FEWBITS_ANYWHERE constexpr Word narrowed_pattern(Word pattern, const element_type& type, int draw = no_draw,
                                                 bool saturates = false) {
  using wide = word_format<Word>;
  const Word magnitude = pattern & ~wide::sign;
  const Word sign = type.is_signed ? pattern >> wide::magnitude_bits << type.magnitude_bits : 0;
  const auto largest = static_cast<Word>(type.max_code);
  const auto nan_code = static_cast<Word>(type.nan_code);
  if (wide::bits == 32 && type.min_exponent == wide::min_exponent && !saturates) {
    // bf16 is the high half of fp32, where a carry ends in infinity and never reaches the sign.
    const Word number = draw == no_draw ? shifted_to_nearest(pattern, 16) : rounded_stochastically(pattern, draw);
    return magnitude > wide::infinity ? pattern >> 16 | nan_code : number;
  }
  const bool clamps = !type.has_nan || (saturates && (magnitude != wide::infinity || type.bits < 16));
  const Word code = lesser(rounded_magnitude(magnitude, type, draw), clamps ? largest : largest + 1);
  Word result = code == 0 && !type.has_negative_zero ? 0 : sign | code;
  if (!type.is_signed) result = magnitude == 0 ? (saturates ? 0 : nan_code) : magnitude == pattern ? result : nan_code;
  const Word payload = type.bits >= 16 ? (magnitude - wide::infinity) >> (wide::mantissa_bits - type.mantissa_bits) : 0;
  const Word nan = type.has_nan ? sign | nan_code | payload : 0;
  return magnitude > wide::infinity ? nan : result;
}

/// Whether `overflow::error` reports this value when it is converted to `type`.
template <class Word>
FEWBITS_ANYWHERE constexpr bool is_too_large(Word pattern, const element_type& type, int draw) {
  const Word magnitude = pattern & ~word_format<Word>::sign;
  const bool is_past_codes = rounded_magnitude(magnitude, type, draw) > type.max_code;
  return is_past_codes && magnitude < word_format<Word>::infinity + (type.has_infinity ? 0 : 1);
}

inline u64 to_fp64(u64 pattern, const element_type& type) { return widened_pattern(pattern, type); }
inline u64 from_fp64(u64 pattern, const element_type& type) { return narrowed_pattern(pattern, type); }

/// The word that a conversion goes through.
template <class From, class To>
using word_between =
    std::conditional_t<format<From>::bits == 64 || format<To>::bits == 64 || !format<To>::is_signed, u64, u32>;

/// `widened_pattern`, except that it may leave a NaN signalling.
template <class Word, class From>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR Word word_from(Word pattern) {
  constexpr element_type from = type_of<From>;
  if constexpr (from.min_exponent == word_format<Word>::min_exponent) {
    return pattern << (word_format<Word>::bits - from.bits);
  } else {
    return widened_pattern(pattern, from);
  }
}

/// One element of `convert`.
template <class From, class To, class Word = word_between<From, To>>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR Word converted(word_between<From, To> pattern, int draw = no_draw,
                                                  bool saturates = false) {
  constexpr element_type from = type_of<From>;
  constexpr element_type to = type_of<To>;
  if constexpr (to.bits == word_format<Word>::bits) {
    return widened_pattern(pattern, from);
  } else {
    return narrowed_pattern(word_from<Word, From>(pattern), to, draw, saturates);
  }
}

/// The value as an fp32 pattern, since all arithmetic is in fp32. Only fp64 is rounded.
template <class From>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR u32 single_pattern(word_between<From, float> pattern) {
  if constexpr (format<From>::bits == 64) {
    return static_cast<u32>(converted<From, float>(pattern));
  } else {
    return word_from<u32, From>(pattern);
  }
}

/// Converts a result of fp32 arithmetic for storing. Every NaN becomes the positive quiet one, because processors
/// differ in which they make.
template <class To>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR word_between<float, To> result_pattern(u32 pattern, int draw = no_draw) {
  const word_between<float, To> number = converted<float, To>(pattern, draw);
  return (pattern & fp32_magnitude) > fp32_infinity ? format<To>::nan_code : number;
}

}  // namespace
}  // namespace fewbits::detail
