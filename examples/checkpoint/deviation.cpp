#include "deviation.hpp"

#include <algorithm>
#include <cmath>
#include <fewbits/runtime.hpp>

#include "error.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

template <class Original>
deviation measure(const Original* original, const float* converted, std::int64_t count) {
  fb::error_report report{};
  const fb::status status = fb::runtime::measure_error(fb::view(original, count), fb::view(converted, count), report);
  if (!status.ok()) fail("cannot measure the error: {}", fb::message(status));
  return {report.max_error, report.noise_energy, report.signal_energy, report.count};
}

}  // namespace

deviation& deviation::operator+=(const deviation& other) {
  largest = std::max(largest, other.largest);
  error_energy += other.error_energy;
  signal_energy += other.signal_energy;
  count += other.count;
  return *this;
}

double deviation::rms() const { return std::sqrt(error_energy / static_cast<double>(count)); }

double deviation::snr_db() const { return 10 * std::log10(signal_energy / error_energy); }

deviation measure_deviation(const float* original, const float* converted, std::int64_t count) {
  return measure(original, converted, count);
}

deviation measure_deviation(const double* original, const float* converted, std::int64_t count) {
  return measure(original, converted, count);
}

}  // namespace checkpoint
