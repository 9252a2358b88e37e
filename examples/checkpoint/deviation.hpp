#pragma once

#include <cstdint>

namespace checkpoint {

/// How far converted values lie from their originals, over any number of slabs and tensors.
struct deviation {
  double largest = 0;
  double error_energy = 0;
  double signal_energy = 0;
  std::uint64_t count = 0;

  deviation& operator+=(const deviation& other);

  /// The root of the mean squared error.
  [[nodiscard]] double rms() const;

  /// The signal-to-noise ratio in decibels, for an error above zero.
  [[nodiscard]] double snr_db() const;
};

/// Compares `count` values. Infinities and NaNs, which are carried over as they are, do not count.
deviation measure_deviation(const float* original, const float* converted, std::int64_t count);
deviation measure_deviation(const double* original, const float* converted, std::int64_t count);

}  // namespace checkpoint
