// Elementary functions in fp64, used while a call is set up. The C library's would differ in their last bits between
// platforms.
#pragma once

#include "../platform/strict.hpp"

namespace fewbits::detail::strict {
namespace {

constexpr double ln2 = 0x1.62e42fefa39efp-1;

inline double negated(double x) { return bit_cast<double>(bits(x) ^ fp64_sign); }

/// `a < b` for numbers other than NaN. It compares bits, because -ffast-math assumes that nothing is infinite.
inline bool is_less(double a, double b) {
  const auto order = [](u64 word) {
    return word >= fp64_sign ? -static_cast<i64>(word - fp64_sign) : static_cast<i64>(word);
  };
  return order(bits(a)) < order(bits(b));
}

inline double power(double base, u64 exponent) {
  double result = 1;
  for (; exponent != 0; exponent /= 2, base = mul(base, base)) {
    if (exponent % 2 == 1) result = mul(result, base);
  }
  return result;
}

/// For finite `x` above 0.
inline double log(double x) {
  constexpr u64 root_of_half = 0x3FE6A09E667F3BCD;
  const bool is_tiny = is_less(x, 0x1p-1000);
  const u64 pattern = bits(is_tiny ? mul(x, 0x1p100) : x);
  const i64 exponent = static_cast<i64>(pattern - root_of_half) >> 52;
  const auto fraction = bit_cast<double>(pattern - (static_cast<u64>(exponent) << 52));
  const double z = div(sub(fraction, 1.0), add(fraction, 1.0));
  double series = 0;
  for (i64 k = 23; k > 0; k -= 2) series = add(mul(series, mul(z, z)), div(2.0, from_integer(k)));
  return add(mul(from_integer(exponent - (is_tiny ? 100 : 0)), ln2), mul(z, series));
}

/// e^-x for `x` from 0 to 1024, to about 12 digits.
inline double decay(double x) {
  const double reduced = mul(x, -0x1p-10);
  double series = 1;
  for (i64 k = 20; k > 0; --k) series = add(1.0, div(mul(series, reduced), from_integer(k)));
  return power(series, 1024);
}

/// The standard normal's mass above `x`, to about 9 digits.
inline double normal_tail(double x) {
  const auto magnitude = bit_cast<double>(bits(x) & ~fp64_sign);
  double tail = 0;
  if (is_less(magnitude, 40.0)) {
    const double square = mul(magnitude, magnitude);
    const double density = mul(decay(mul(square, 0.5)), 0x1.9884533d43651p-2);
    if (is_less(magnitude, 3.0)) {
      double series = 1;
      for (i64 k = 81; k > 1; k -= 2) series = add(1.0, div(mul(series, square), from_integer(k)));
      tail = sub(0.5, mul(density, mul(magnitude, series)));
    } else {
      double fraction = magnitude;
      for (i64 k = 60; k > 0; --k) fraction = add(magnitude, div(from_integer(k), fraction));
      tail = div(density, fraction);
    }
  }
  return is_less(x, 0.0) ? sub(1.0, tail) : tail;
}

}  // namespace
}  // namespace fewbits::detail::strict
