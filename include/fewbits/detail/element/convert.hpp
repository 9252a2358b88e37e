// Converts one float of any type to any other, by way of a `Word`: the pattern of an fp32 or an fp64 number. Nothing
// here depends on the floating-point mode. A type that is known at compile time folds into the code, and every test
// of a value is a choice between results: a CPU's loop can then be vectorised, and nvcc would copy the whole generator
// into each branch that takes a draw.
#pragma once

#include "element_type.hpp"
#include "patterns.hpp"

namespace fewbits::detail {
namespace {

/// Stands for nearest rounding where a draw is expected.
constexpr int no_draw = -1;

template <class Word>
struct word_format : format<std::conditional_t<sizeof(Word) == 8, double, float>> {
  using number = std::conditional_t<sizeof(Word) == 8, double, float>;
  static constexpr Word sign = Word{1} << format<number>::magnitude_bits;
  static constexpr Word leading_bit = Word{1} << format<number>::mantissa_bits;
  static constexpr Word infinity = sign - leading_bit;
};

/// `value / 2^count` with ties to even, for a `count` from 1. `value` leaves room for half of a unit.
template <class Word>
FEWBITS_ANYWHERE constexpr Word shifted_to_nearest(Word value, int count) {
  count = lesser(count, word_format<Word>::magnitude_bits);
  // Just under a half, and one more if the last place is odd, carries exactly when ties to even round up.
  return (value + ((Word{1} << (count - 1)) - 1) + (value >> count & 1)) >> count;
}

/// Rounds off 16 bits of fraction. The draw's complement carries out of them exactly when the draw is under them.
template <class Word>
FEWBITS_ANYWHERE constexpr Word rounded_by(Word fixed_point, int draw) {
  return (fixed_point + static_cast<Word>(draw ^ 0xFFFF)) >> 16;
}

/// The same value, which a `Word` must hold. NaN is quieted, and has a payload only from 16 bits up.
template <class Word>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR Word widened_pattern(Word pattern, const element_type& type) {
  using wide = word_format<Word>;
  const int least_field = wide::bias + type.min_exponent;
  const Word sign = type.is_signed ? pattern >> type.magnitude_bits << wide::magnitude_bits : 0;
  const Word size = pattern & ((Word{1} << type.magnitude_bits) - 1);
  const Word shifted = size << (wide::mantissa_bits - type.mantissa_bits);
  Word result = shifted + (static_cast<Word>(least_field - (type.is_signed ? 1 : 0)) << wide::mantissa_bits);
  if (!type.is_signed) {
    // It has no subnormals, but its least number is one of fp32's.
    result = greater(result, wide::leading_bit / 2);
  } else if (least_field != 1) {
    // A subnormal counts units of the least one, and a small integer converts exactly.
    const auto units = same_bits<Word>(static_cast<typename wide::number>(static_cast<i32>(size)));
    const Word subnormal = units + (static_cast<Word>(type.min_exponent - type.mantissa_bits) << wide::mantissa_bits);
    result = shifted >= wide::leading_bit ? result : size == 0 ? 0 : subnormal;
    result = type.has_infinity && size == type.max_code + 1 ? wide::infinity : result;
  }
  const bool is_nan = type.has_negative_zero || !type.is_signed ? size > type.max_code + (type.has_infinity ? 1 : 0)
                                                                : (sign | size) == wide::sign;
  const Word nan = wide::infinity | wide::leading_bit / 2 | (type.bits >= 16 ? shifted : 0);
  return sign | (is_nan ? nan : result);
}

/// The code for a magnitude, or `type.max_code + 1` if it is too large. An unsigned type needs fp64.
template <class Word>
FEWBITS_ANYWHERE constexpr Word rounded_size(Word size, const element_type& type, int draw) {
  using wide = word_format<Word>;
  const int unused = wide::mantissa_bits - type.mantissa_bits;
  const int least_field = wide::bias + type.min_exponent;
  const auto rebased = [](int field) FEWBITS_HOT { return static_cast<Word>(field - 1) << wide::mantissa_bits; };
  // With no code for zero, an unsigned type's codes are one lower than the others'.
  size = lesser(size, (static_cast<Word>(type.max_code + (type.is_signed ? 1 : 2)) << unused) + rebased(least_field));
  if (unused == 0) return size;
  if (least_field == 1) return draw == no_draw ? shifted_to_nearest(size, unused) : rounded_by(size, draw);  // bf16
  // A normal number takes the type's bias, and a carry then adds to its exponent. A smaller one is left with its
  // significand alone, which has more places to lose.
  const int field = lesser(static_cast<int>(size >> wide::mantissa_bits), least_field);
  const Word units = size - rebased(field);
  const int dropped = unused + least_field - field;
  // f16 drops fewer places than a draw has. Without a mantissa the last place is the leading 1, so ties go up.
  const int room = greater(17 - unused, 0);
  const Word code = draw == no_draw ? shifted_to_nearest(units | (type.mantissa_bits == 0 ? 1 : 0), dropped)
                                    : rounded_by(shifted_to_nearest(units << room, dropped + room - 16), draw);
  return type.is_signed || code == 0 ? code : code - 1;
}

/// The pattern in a type that is narrower than a `Word`, or in fp64, by the rule of `convert`.
template <class Word>
FEWBITS_ANYWHERE constexpr Word narrowed_pattern(Word pattern, const element_type& type, int draw = no_draw,
                                                 bool saturates = false) {
  using wide = word_format<Word>;
  const Word size = pattern & ~wide::sign;
  const Word sign = type.is_signed ? pattern >> wide::magnitude_bits << type.magnitude_bits : 0;
  const auto largest = static_cast<Word>(type.max_code);
  const auto nan_code = static_cast<Word>(type.nan_code);
  if (wide::bits == 32 && type.min_exponent == wide::min_exponent && !saturates) {
    // bf16 is the high half of fp32, where a carry ends in infinity and never reaches the sign.
    const Word number = draw == no_draw ? shifted_to_nearest(pattern, 16) : rounded_by(pattern, draw);
    return size > wide::infinity ? pattern >> 16 | nan_code : number;
  }
  const bool clamps = !type.has_nan || (saturates && (size != wide::infinity || type.bits < 16));
  const Word code = lesser(rounded_size(size, type, draw), clamps ? largest : largest + 1);
  Word result = code == 0 && !type.has_negative_zero ? 0 : sign | code;
  if (!type.is_signed) result = size == 0 ? (saturates ? 0 : nan_code) : size == pattern ? result : nan_code;
  const Word payload = type.bits >= 16 ? (size - wide::infinity) >> (wide::mantissa_bits - type.mantissa_bits) : 0;
  const Word nan = type.has_nan ? sign | nan_code | payload : 0;
  return size > wide::infinity ? nan : result;
}

/// Whether `overflow::error` reports it.
template <class Word>
FEWBITS_ANYWHERE constexpr bool is_too_large(Word pattern, const element_type& type, int draw) {
  const Word size = pattern & ~word_format<Word>::sign;
  const bool is_past_codes = rounded_size(size, type, draw) > type.max_code;
  return is_past_codes && size < word_format<Word>::infinity + (type.has_infinity ? 0 : 1);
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

/// The fp32 pattern that arithmetic starts from.
template <class From>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR u32 single_pattern(word_between<From, float> pattern) {
  if constexpr (format<From>::bits == 64) {
    return static_cast<u32>(converted<From, float>(pattern));
  } else {
    return word_from<u32, From>(pattern);
  }
}

/// Stores a result of fp32 arithmetic, whose NaN is the positive quiet one whatever the processor made.
template <class To>
FEWBITS_ANYWHERE FEWBITS_CONSTEXPR word_between<float, To> result_pattern(u32 pattern, int draw = no_draw) {
  const word_between<float, To> number = converted<float, To>(pattern, draw);
  return (pattern & fp32_magnitude) > fp32_infinity ? format<To>::nan_code : number;
}

}  // namespace
}  // namespace fewbits::detail
