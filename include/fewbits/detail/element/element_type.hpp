// The fields of `format<T>` as run-time data, for code that is written once for all element types and need not be fast.
#pragma once

#include "../traits/format.hpp"

namespace fewbits::detail {
namespace {

struct element_type {
  int bits = 0;
  bool is_float = false;
  bool is_signed = false;
  i64 lowest = 0;  // of an integer type
  i64 highest = 0;
  int mantissa_bits = 0;  // of a float type, as are the rest
  int magnitude_bits = 0;
  int min_exponent = 0;
  u64 max_code = 0;
  u64 nan_code = 0;
  bool has_infinity = false;
  bool has_nan = false;
  bool has_negative_zero = false;
};

/// The range of uint64 stops at INT64_MAX, as in `integer_format`.
constexpr element_type integer_type(int bits, bool is_signed) {
  const i64 highest = INT64_MAX >> (is_signed || bits == 64 ? 64 - bits : 63 - bits);
  return {bits, /*is_float=*/false, is_signed, /*lowest=*/is_signed ? -highest - 1 : 0, highest};
}

template <class Row>
constexpr element_type make_element_type() {
  if constexpr (Row::is_float) {
    return {Row::bits,
            /*is_float=*/true, Row::is_signed,
            /*lowest=*/0,      /*highest=*/0,  Row::mantissa_bits, Row::magnitude_bits, Row::min_exponent,
            Row::max_code,     Row::nan_code,  Row::has_infinity,  Row::has_nan,        Row::has_negative_zero};
  } else {
    return integer_type(Row::bits, Row::is_signed);
  }
}

template <class T>
constexpr element_type type_of = make_element_type<format<storage_t<T>>>();

/// The fp32 pattern of a normal `code` of a float type with fewer exponent bits than fp32, or of bf16.
constexpr u32 fp32_pattern_of(const element_type& type, u64 code) {
  return (static_cast<u32>(code) << (23 - type.mantissa_bits)) + (static_cast<u32>(126 + type.min_exponent) << 23);
}

/// The fp32 pattern of the largest number that both fp32 and a float type hold.
constexpr u32 largest_in_fp32(const element_type& type) {
  return type.bits < 32 ? fp32_pattern_of(type, type.max_code) : fp32_largest;
}

/// The type of values or scales that has so many bits in its mantissa.
constexpr const element_type& value_type_with(int mantissa_bits) {
  switch (mantissa_bits) {
    case format<bf16>::mantissa_bits: return type_of<bf16>;
    case format<f16>::mantissa_bits: return type_of<f16>;
    case format<float>::mantissa_bits: return type_of<float>;
    default: return type_of<double>;
  }
}

}  // namespace
}  // namespace fewbits::detail
