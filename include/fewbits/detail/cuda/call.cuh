// The start of every CUDA call: the same checks as on the CPU, and then those that only a GPU needs.
#pragma once

#include "../describe/signatures.hpp"
#include "../platform/float_mode.hpp"
#include "draws.cuh"
#include "launch.cuh"

namespace fewbits::detail::gpu {
namespace {

template <unsigned More, class... Options>
using accepts = signature<option::report | More, Options...>;

/// Refuses containers, whose memory is most likely on the host.
template <class... Tensors>
constexpr bool are_views() {
  constexpr bool views = ((is_view<Tensors> || !is_tensor<Tensors>)&&...);
  static_assert(views, "fewbits: on a GPU, tensors are views of device memory");
  return views;
}

inline status check_aligned(const layout& tensor) {
  const bool is_aligned = tensor.count == 0 || tensor.bits <= 8 || address_of(tensor.data) % u64(tensor.bits / 8) == 0;
  return is_aligned ? errc::ok : errc::misaligned;
}

/// Whether every row of a packed tensor is contiguous and starts on a byte. Threads that shared a byte would race for
/// it.
inline bool has_rows_of_bytes(const layout& tensor) {
  if (tensor.bits >= 8 || tensor.count <= 1) return true;
  i64 starts = tensor.first;
  for (int d = 0; d + 1 < tensor.rank; ++d) starts |= tensor.strides[d] | row_length(tensor);
  return row_stride(tensor) == 1 && starts % (8 / tensor.bits) == 0;
}

inline void take_report(launcher& queue, const cuda::report_to& item) { queue.report = item.destination; }

template <class Other>
void take_report(launcher& /*queue*/, const Other& /*item*/) {}

/// One call's checked arguments and its stream. While it lives, the host is in the default floating-point mode.
struct device_call : checked_call {
  options opts;
  launcher queue;
  default_float_mode mode;

  template <class... Options>
  FEWBITS_INLINE explicit device_call(cudaStream_t stream, const Options&... items)
      : checked_call{},
        opts(gather_options(items...)),
        queue{stream, /*report=*/nullptr, stop_after::nothing, /*is_contiguous=*/true} {
    (take_report(queue, items), ...);
  }

  /// `given` must outlive the call.
  FEWBITS_NOINLINE status check(const operand* given, int given_count) {
    FEWBITS_TRY(check_call(*this, given, given_count, opts));
    if (count > max_elements) return errc::size_overflow;
    for (int k = 0; k < given_count; ++k) {
      FEWBITS_TRY(check_array(layouts[k]));
      if (given[k].use != role::input && !has_rows_of_bytes(layouts[k])) return errc::not_contiguous;
      queue.is_contiguous = queue.is_contiguous && is_contiguous(layouts[k]);
    }
    // A thread may overwrite only what it has read itself.
    if (is_in_place && (layouts[0].bits != layouts[1].bits || !is_dense(layouts[0]))) return errc::overlap;
    return {};
  }

  /// For anything that the device reads or writes.
  [[nodiscard]] status check_array(const layout& array) const {
    FEWBITS_TRY(check_aligned(array));
    if ((opts.given & option::report) == 0) return {};
    if (queue.report == nullptr) return errc::null_data;
    layout report;
    make_dense(report, bytes_of(queue.report), 0, 64, 1);
    return overlaps(report, array) ? errc::overlap : check_aligned(report);
  }

  template <unsigned OptionMask>
  status check_draws(device_draws<OptionMask>& draws) {
    if constexpr (OptionMask != 0) {
      random_source source{};
      FEWBITS_TRY(check_randomness<option::rounding>(opts, static_cast<const checked_call&>(*this), source));
      if (source.is_callers) FEWBITS_TRY(check_array(source.places));
      draws = {places_for(source.places), source.seed, source.stream, source.engine};
    }
    return {};
  }

  /// The device's layout of the caller's draws, or of indices in the random stream. Such indices count as aligned if
  /// they start a block of draws.
  device_layout places_for(const layout& places) {
    const bool starts_block = is_dense(places) && places.first % block_draws == 0;
    queue.is_contiguous = queue.is_contiguous && (places.bits == 0 ? starts_block : is_contiguous(places));
    return for_device(places);
  }

  [[nodiscard]] device_layout tensor_at(int k) const {
    return for_device(layouts[k], /*is_whole=*/operands[k].source.strides == nullptr);
  }

  /// Makes the last check, that a call which may fail on the device has `report_to`, and queues the clearing of that.
  [[nodiscard]] status begin(bool may_fail) const {
    if (may_fail && queue.report == nullptr) return {errc::missing_option, option::report};
    return queue.clear_report();
  }

  /// Runs `op`. A call in place that may fail first runs it without writing, so that a fault leaves the input intact.
  template <class Op>
  status check_and_run(Op& op, bool may_fail) {
    op.writes = false;
    if (may_fail && is_in_place) FEWBITS_TRY(queue.run_check(op, count));
    op.writes = true;
    return queue.run(op, count);
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
