// The range and the name of each element type.
#pragma once

#include "detail/traits/format.hpp"

namespace fewbits {
namespace detail {

template <int Exponent>
inline constexpr double exact_power = exact_power<Exponent / 2>* exact_power<Exponent - Exponent / 2>;
template <>
inline constexpr double exact_power<-1> = 0.5;
template <>
inline constexpr double exact_power<0> = 1;
template <>
inline constexpr double exact_power<1> = 2;

template <class Format, bool = Format::is_float>
struct limits_of {
  static constexpr int bits = Format::bits;
  static constexpr bool has_infinity = Format::has_infinity;
  static constexpr bool has_nan = Format::has_nan;
  static constexpr double epsilon = exact_power<-Format::mantissa_bits>;
  static constexpr double min_normal = exact_power<Format::min_exponent>;
  static constexpr double min_subnormal = min_normal * epsilon;
  static constexpr double max =
      (1 + static_cast<double>(Format::max_code % (u64{1} << Format::mantissa_bits)) * epsilon) *
      exact_power<Format::max_exponent>;
  static constexpr double lowest = Format::is_signed ? -max : min_normal;
};

template <class Format>
struct limits_of<Format, false> {
  static constexpr int bits = Format::bits;
  static constexpr bool has_infinity = false;
  static constexpr bool has_nan = false;
  static constexpr double max = exact_power<Format::bits - (Format::is_signed ? 1 : 0)> - 1;
  static constexpr double lowest = static_cast<double>(Format::lowest);
};

}  // namespace detail

/// Constants of one element of `T`: `bits` of storage, `has_infinity`, `has_nan`, and the finite values `max` and
/// `lowest` as doubles. Float types also have `min_normal`, `min_subnormal` and `epsilon`, the gap above 1.
template <class T>
struct limits : detail::limits_of<detail::format<detail::storage_t<T>>> {};

/// The name of one element of `T`, such as "bf16" or "int4".
template <class T>
static constexpr const char* type_name() {
  return detail::format<detail::storage_t<T>>::name;
}

}  // namespace fewbits
