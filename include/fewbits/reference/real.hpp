// An fp32 number whose operators round once each under any compiler flags, so that long formulas can be read.
#pragma once

#include "elements.hpp"

namespace fewbits::detail::spec {
namespace {

struct real {
  float value = 0;

  real() = default;
  real(float given) : value(given) {}
  real(int whole) : value(static_cast<float>(whole)) {}

  [[nodiscard]] u32 bits() const { return strict::bits(value); }
  [[nodiscard]] bool is_finite() const { return strict::is_finite(value); }
  [[nodiscard]] bool is_zero() const { return (bits() & fp32_magnitude) == 0; }
  [[nodiscard]] real abs() const { return single_from(bits() & fp32_magnitude); }

  /// `1 / value`, or 0 for 0.
  [[nodiscard]] real inverse() const { return is_zero() ? 0.0F : strict::div(1.0F, value); }

  /// Rounded to nearest. It must fit.
  [[nodiscard]] int nearest() const {
    const auto whole = static_cast<int>(nearest_units(number_of(value), 0));
    return bits() >> 31 != 0 ? -whole : whole;
  }

  real operator-() const { return single_from(bits() ^ fp32_sign); }
  real& operator+=(real other) { return *this = strict::add(value, other.value); }
};

inline real operator+(real a, real b) { return strict::add(a.value, b.value); }
inline real operator-(real a, real b) { return strict::sub(a.value, b.value); }
inline real operator*(real a, real b) { return strict::mul(a.value, b.value); }
inline real operator/(real a, real b) { return strict::div(a.value, b.value); }

inline bool operator<(real a, real b) {
  return !strict::is_nan(a.value) && !strict::is_nan(b.value) && rank_of(a.bits()) < rank_of(b.bits());
}

inline bool operator>(real a, real b) { return b < a; }

/// The nearest integer from `lowest` to `highest`. NaN gives `lowest`.
inline int nearest_between(real v, int lowest, int highest) {
  return !(v > lowest) ? lowest : v > highest ? highest : v.nearest();
}

}  // namespace
}  // namespace fewbits::detail::spec
