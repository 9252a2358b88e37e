// Converts one float of any type to any other, to nearest. It is all integer arithmetic, so it needs no
// floating-point mode.
#pragma once

#include "element_type.hpp"

namespace fewbits::detail {
namespace {

constexpr u64 fp64_leading_bit = u64{1} << 52;

/// The fp64 pattern of the same value. Only NaNs of 16 bits or more have a payload to keep.
constexpr u64 to_fp64(u64 pattern, const element_type& type) {
  if (type.bits == 64) return pattern;
  const u64 sign = type.is_signed ? pattern >> type.magnitude_bits << 63 : 0;
  const u64 size = pattern & ((u64{1} << type.magnitude_bits) - 1);
  const auto field = static_cast<int>(size >> type.mantissa_bits);
  u64 significand = size << (52 - type.mantissa_bits) & (fp64_leading_bit - 1);
  if (type.has_infinity && size == type.max_code + 1) return sign | fp64_infinity;
  if (size > type.max_code || (sign != 0 && size == 0 && !type.has_negative_zero)) {
    return sign | fp64_infinity | fp64_leading_bit / 2 | (type.bits >= 16 ? significand : 0);
  }
  if (size == 0 && type.is_signed) return sign;
  // An unsigned type has no subnormals, so its field starts at the least exponent.
  int exponent = type.min_exponent + (type.is_signed ? greater(field - 1, 0) : field);
  if (field != 0 || !type.is_signed) significand |= fp64_leading_bit;
  for (; significand < fp64_leading_bit; significand *= 2) --exponent;
  return sign | ((static_cast<u64>(exponent + 1023) << 52) + significand - fp64_leading_bit);
}

/// The pattern nearest to an fp64 number, by the rule of `convert`.
constexpr u64 from_fp64(u64 pattern, const element_type& type, bool saturates = false) {
  const u64 size = pattern & ~fp64_sign;
  const u64 sign = type.is_signed ? pattern >> 63 << type.magnitude_bits : 0;
  const u64 mantissa = size & (fp64_leading_bit - 1);
  const int unused = 52 - type.mantissa_bits;
  if (size > fp64_infinity) return type.has_nan ? sign | type.nan_code | (type.bits >= 16 ? mantissa >> unused : 0) : 0;
  if (!type.is_signed && (size == 0 || size != pattern)) return size == 0 && saturates ? 0 : type.nan_code;
  const u64 significand = size < fp64_leading_bit ? mantissa : mantissa | fp64_leading_bit;
  const int binades = greater(static_cast<int>(size >> 52), 1) - 1023 - type.min_exponent;
  // One bit is added below, so that there is always one to drop. From 56 on, nothing is left.
  const int dropped = 1 + lesser(unused + greater(-binades, 0), 55);
  // Just under a half, and one more if the last place is odd, carries exactly when ties to even round up.
  u64 code = (2 * significand + (u64{1} << (dropped - 1)) - 1 + (2 * significand >> dropped & 1)) >> dropped;
  // The leading bit, and any carry, add to the exponent's field.
  code += static_cast<u64>(greater(binades, 0)) << type.mantissa_bits;
  if (!type.is_signed && code != 0) --code;
  const bool clamps = !type.has_nan || (saturates && (size != fp64_infinity || type.bits < 16));
  code = lesser(code, clamps ? type.max_code : type.max_code + 1);
  return code == 0 && !type.has_negative_zero ? 0 : sign | code;
}

}  // namespace
}  // namespace fewbits::detail
