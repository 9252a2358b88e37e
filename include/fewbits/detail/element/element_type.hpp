// A format's row as run-time data, for code that is written once for all element types and need not be quick.
#pragma once

#include "format.hpp"

namespace fewbits::detail {
namespace {

struct element_type {
  int bits;
  bool is_float;
  bool is_signed;
  i64 lowest;  // of an integer type
  i64 highest;
  int mantissa_bits;  // of a float type, as are the rest
  int magnitude_bits;
  int min_exponent;
  u64 max_code;
  u64 nan_code;
  bool has_infinity;
  bool has_nan;
  bool has_negative_zero;
};

constexpr element_type integer_type(int bits, bool is_signed) {
  element_type type{};
  type.bits = bits;
  type.is_signed = is_signed;
  type.highest = INT64_MAX >> (is_signed || bits == 64 ? 64 - bits : 63 - bits);
  type.lowest = is_signed ? -type.highest - 1 : 0;
  return type;
}

template <class Row>
constexpr element_type make_element_type() {
  if constexpr (Row::is_float) {
    return {Row::bits,
            true,
            Row::is_signed,
            0,
            0,
            Row::mantissa_bits,
            Row::magnitude_bits,
            Row::min_exponent,
            Row::max_code,
            Row::nan_code,
            Row::has_infinity,
            Row::has_nan,
            Row::has_negative_zero};
  } else {
    return integer_type(Row::bits, Row::is_signed);
  }
}

template <class T>
constexpr element_type type_of = make_element_type<format<storage_t<T>>>();

/// The fp32 pattern of a normal `code` of a float type with fewer exponent bits, or of bf16.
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
