// Adds up the sums behind an `error_report` in their fixed order, and derives the rest of it.
#pragma once

#include "../../types.hpp"
#include "functions.hpp"

namespace fewbits::detail {
namespace {

/// Totals over some elements.
struct error_totals {
  double noise;   // the sum of squared errors
  double signal;  // the sum of squared values
  u64 largest;    // the largest error, as an fp64 pattern
  u64 count;
  u64 clipped;
};

inline void add_totals(error_totals& sum, const error_totals& more) {
  sum = {strict::add(sum.noise, more.noise), strict::add(sum.signal, more.signal), greater(sum.largest, more.largest),
         sum.count + more.count, sum.clipped + more.clipped};
}

/// `signal / noise` in decibels, as an fp64 pattern.
inline u64 decibels(double signal, double noise) {
  if (strict::bits(noise) == 0) return fp64_infinity;
  if (strict::bits(signal) == 0 || !strict::is_finite(noise)) return fp64_infinity | fp64_sign;
  if (!strict::is_finite(signal)) return fp64_infinity;
  constexpr double ten_over_ln10 = 0x1.15f2ced384f29p+2;
  return strict::bits(strict::mul(strict::sub(strict::log(signal), strict::log(noise)), ten_over_ln10));
}

inline void write_report(const error_totals& fresh, bool adds, error_report& report) {
  error_totals sum{};
  if (adds)
    sum = {report.noise_energy, report.signal_energy, strict::bits(report.max_error), report.count, report.clipped};
  add_totals(sum, fresh);
  const double count = strict::from_integer(static_cast<i64>(greater<u64>(sum.count, 1)));
  report.max_error = bit_cast<double>(sum.largest);
  report.rms_error = strict::sqrt(strict::div(sum.noise, count));
  report.snr_db = bit_cast<double>(decibels(sum.signal, sum.noise));
  report.clipped = sum.clipped;
  report.count = sum.count;
  report.signal_energy = sum.signal;
  report.noise_energy = sum.noise;
}

}  // namespace
}  // namespace fewbits::detail
