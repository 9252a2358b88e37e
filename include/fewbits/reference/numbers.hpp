// What each pattern means, and how a number is rounded to one. It is all integer arithmetic, so no floating-point mode
// or compiler flag has a say.
#pragma once

#include "../detail/element/element_type.hpp"
#include "../detail/platform/basics.hpp"

namespace fewbits::detail::spec {
namespace {

enum class kind { finite, infinite, nan };

/// `significand * 2^exponent`. A NaN keeps its payload at the top of `significand`.
struct number {
  kind what;
  bool is_negative;
  u64 significand;
  int exponent;
};

constexpr u64 low_bits(u64 word, int count) { return count >= 64 ? word : word & ((u64{1} << count) - 1); }

/// The position of the highest set bit.
constexpr int top_bit(u64 word) {
  int position = 0;
  for (int width = 32; width > 0; width /= 2) position += word >> (position + width) != 0 ? width : 0;
  return position;
}

constexpr number decode(u64 pattern, const element_type& type) {
  const bool is_negative = type.is_signed && (pattern >> type.magnitude_bits & 1) != 0;
  const u64 magnitude = low_bits(pattern, type.magnitude_bits);
  const u64 mantissa = low_bits(magnitude, type.mantissa_bits);
  const auto field = static_cast<int>(magnitude >> type.mantissa_bits);
  if (type.has_infinity && magnitude == type.max_code + 1) return {kind::infinite, is_negative, 0, 0};
  if (magnitude > type.max_code || (is_negative && magnitude == 0 && !type.has_negative_zero)) {
    return {kind::nan, is_negative, type.bits >= 16 ? mantissa << (64 - type.mantissa_bits) : 0, 0};
  }
  const int least = type.min_exponent - type.mantissa_bits;
  if (!type.is_signed) return {kind::finite, /*is_negative=*/false, /*significand=*/1, /*exponent=*/least + field};
  if (field == 0) return {kind::finite, is_negative, mantissa, least};
  return {kind::finite, is_negative, mantissa | u64{1} << type.mantissa_bits, least + field - 1};
}

/// Stands for nearest rounding where a draw is expected.
constexpr int no_draw = -1;

/// A finite magnitude as a whole number of `2^unit`, to nearest with ties to even. The result must fit.
constexpr u64 nearest_units(const number& x, int unit) {
  const int dropped = unit - x.exponent;
  if (x.significand == 0 || dropped > 60) return 0;
  if (dropped <= 0) return x.significand << -dropped;
  const u64 whole = x.significand >> dropped;
  const u64 rest = low_bits(x.significand, dropped);
  const u64 half = u64{1} << (dropped - 1);
  return whole + (rest > half || (rest == half && whole % 2 == 1) ? 1 : 0);
}

/// The same, but with a draw it rounds away from zero if and only if `draw < p`, where `p` is the fraction in 65536ths.
constexpr u64 rounded_units(const number& x, int unit, int draw) {
  if (draw == no_draw) return nearest_units(x, unit);
  const u64 fixed_point = nearest_units(x, unit - 16);
  const u64 p = fixed_point % 65536;
  return fixed_point / 65536 + (static_cast<u64>(draw) < p ? 1 : 0);
}

/// The pattern of a finite magnitude, as if the exponent had no upper limit.
constexpr u64 magnitude_code(const number& x, const element_type& type, int draw) {
  if (x.significand == 0) return 0;
  const int exponent = greater(x.exponent + top_bit(x.significand), type.min_exponent);
  const u64 code = rounded_units(x, exponent - type.mantissa_bits, draw) +
                   (static_cast<u64>(exponent - type.min_exponent) << type.mantissa_bits);
  // With no pattern for zero, the patterns start one lower.
  return type.is_signed || code == 0 ? code : code - 1;
}

constexpr bool overflows(const number& x, const element_type& type, int draw) {
  if (x.what == kind::finite) return magnitude_code(x, type, draw) > type.max_code;
  return x.what == kind::infinite && !type.has_infinity;
}

constexpr u64 encode(const number& x, const element_type& type, int draw = no_draw, bool saturates = false) {
  const u64 sign = x.is_negative && type.is_signed ? u64{1} << type.magnitude_bits : 0;
  if (x.what == kind::nan) {
    if (!type.has_nan) return 0;
    return sign | type.nan_code | (type.bits >= 16 ? x.significand >> (64 - type.mantissa_bits) : 0);
  }
  const bool is_infinite = x.what == kind::infinite;
  if (!type.is_signed) {
    if (!is_infinite && x.significand == 0) return saturates ? 0 : type.nan_code;
    if (x.is_negative) return type.nan_code;
  }
  const bool clamps = !type.has_nan || (saturates && (!is_infinite || type.bits < 16));
  const u64 limit = clamps ? type.max_code : type.max_code + 1;
  const u64 code = is_infinite ? limit : lesser(magnitude_code(x, type, draw), limit);
  return code == 0 && !type.has_negative_zero ? 0 : sign | code;
}

/// Converts between float types, to nearest.
constexpr u64 recode(u64 pattern, const element_type& from, const element_type& to) {
  return encode(decode(pattern, from), to);
}

/// A uint64 past INT64_MAX reads as INT64_MAX, which is still too large for every narrower type.
constexpr i64 integer_value(u64 pattern, const element_type& type) {
  if (pattern <= static_cast<u64>(type.highest)) return static_cast<i64>(pattern);
  return type.is_signed ? -static_cast<i64>(low_bits(~pattern, type.bits)) - 1 : INT64_MAX;
}

/// The pattern of the element `offset` elements from `data`.
inline u64 load_bits(const byte* data, i64 offset, int bits) {
  const byte* const start = data + (offset * bits >> 3);
  u64 pattern = 0;
  for (int i = 0; i < bits; i += 8) pattern |= u64{start[i / 8]} << i;
  return low_bits(pattern >> (offset * bits & 7), bits);
}

inline void store_bits(byte* data, i64 offset, int bits, u64 pattern) {
  byte* const start = data + (offset * bits >> 3);
  if (bits < 8) {
    const u64 field = low_bits(UINT64_MAX, bits) << (offset * bits & 7);
    pattern = (*start & ~field) | (pattern << (offset * bits & 7) & field);
  }
  for (int i = 0; i < bits; i += 8) start[i / 8] = static_cast<byte>(pattern >> i);
}

}  // namespace
}  // namespace fewbits::detail::spec
