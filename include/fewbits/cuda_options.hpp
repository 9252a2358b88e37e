// The vocabulary of cuda.cuh. It needs no CUDA header.
#pragma once

#include "detail/traits/option_bits.hpp"
#include "isa.hpp"
#include "options.hpp"

namespace fewbits {
namespace detail {

// A fault is one word, which is greater the earlier the host would report it, so that threads keep the maximum. From
// the top: whether it is in a scale, a zero point or the data; the complement of its index; and its cause.
constexpr int fault_cause_bits = 4;
constexpr int fault_class_shift = 62;
constexpr u64 fault_index_mask = (u64{1} << (fault_class_shift - fault_cause_bits)) - 1;

}  // namespace detail

namespace cuda {

/// What a call found on the device. It lies in device memory, where later kernels may read it; or copy it back.
struct device_status {
  unsigned long long word;  ///< 0 if there was no fault. Its other values are the library's.

  /// Whether there was no fault.
  [[nodiscard]] FEWBITS_HOST_DEVICE FEWBITS_MEMBER constexpr bool ok() const { return word == 0; }

  /// What the same call on the CPU returns: the cause, and the first index. This one is for the host only.
  [[nodiscard]] FEWBITS_MEMBER constexpr status get() const {
    if (ok()) return {};
    return {static_cast<errc>(word % (1U << detail::fault_cause_bits)),
            ~word >> detail::fault_cause_bits & detail::fault_index_mask};
  }
};

/// Where a call puts a fault in its data or its parameters. Each call that has this option overwrites it.
struct report_to {
  device_status* destination;
};

struct trust_scales_t {};

/// Leaves scales and zero points in device memory unchecked, which saves a kernel. Bad ones give meaningless values.
constexpr trust_scales_t trust_scales{};

}  // namespace cuda

namespace detail {

template <>
inline constexpr unsigned option_bit<cuda::report_to> = option::report;
template <>
inline constexpr unsigned option_bit<cuda::trust_scales_t> = option::trusted;

}  // namespace detail
}  // namespace fewbits
