// The one kernel, and the calls of CUDA's runtime. Everything else in this folder is an ordinary function of an index.
//
// A job is one kernel's arguments. Its `take<Count, IsContiguous>(position, fault)` does the work of 8 elements or
// of 1. For 8 it may return false instead, having written nothing, if they do not share a row or a group. In a plain
// call they always do, and all are contiguous and aligned. Its kernel then has no branch between its loads, which are
// under way together.
#pragma once

#include "../../cuda_options.hpp"
#include "places.cuh"

namespace fewbits::detail::gpu {
namespace {

constexpr int thread_elements = 8;
constexpr unsigned block_threads = 256;

/// Keeps the earlier of two faults.
FEWBITS_DEVICE void note_fault(u64& fault, errc cause, i64 index) {
  const u64 kind = cause == errc::invalid_scale ? 3 : cause == errc::invalid_zero_point ? 2 : 1;
  const u64 earliness = fault_index_mask - static_cast<u64>(index);
  fault = greater(fault, kind << fault_class_shift | earliness << fault_cause_bits | static_cast<u64>(cause));
}

/// Takes the positions from `first`, up to 8 of them. Returns their first fault, or 0.
template <bool IsContiguous, class Op>
FEWBITS_DEVICE u64 run_thread(const Op& op, i64 first, i64 count) {
  u64 fault = 0;
  if (first + thread_elements <= count && op.template take<thread_elements, IsContiguous>(first, fault)) return fault;
  if constexpr (!IsContiguous) {
    const i64 end = lesser(first + thread_elements, count);
    FEWBITS_NO_UNROLL
    for (i64 position = first; position < end; ++position) op.template take<1, false>(position, fault);
  }
  return fault;
}

/// The least fault from an earlier kernel of the call that keeps this one from writing.
enum class stop_after : u64 { nothing = 0, any_fault = 1, bad_parameter = u64{2} << fault_class_shift };

// Without it, which is before sm_70, a kernel may copy its job to local memory.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define FEWBITS_GRID_CONSTANT
#else
#define FEWBITS_GRID_CONSTANT __grid_constant__
#endif

/// Left to itself, the assembler spills registers of a general kernel so as to fit one more block. 0 leaves it so.
template <bool IsContiguous, class Op>
__global__ void __launch_bounds__(block_threads, IsContiguous ? 0 : 2)
    kernel(const FEWBITS_GRID_CONSTANT Op op, i64 begin, i64 end, cuda::device_status* report, stop_after stop) {
  if (stop != stop_after::nothing && report->word >= static_cast<u64>(stop)) return;
  const i64 thread = i64{blockIdx.x} * block_threads + threadIdx.x;
  const u64 fault = run_thread<IsContiguous>(op, begin + thread * thread_elements, end);
  // Looking first spares a tensor full of faults most of the atomic operations.
  if (fault != 0 && fault > *static_cast<volatile unsigned long long*>(&report->word)) atomicMax(&report->word, fault);
}

inline status status_of(cudaError_t error) {
  return error == cudaSuccess ? status{} : status{errc::launch_failed, static_cast<u64>(error)};
}

/// The most elements that one grid takes.
constexpr i64 max_elements = i64{INT32_MAX} * block_threads * thread_elements;

/// Puts one call's work in its stream.
struct launcher {
  cudaStream_t stream;
  cuda::device_status* report;
  stop_after stop;
  bool is_contiguous;

  /// For work that must differ each time, which a graph would replay as it is.
  [[nodiscard]] status refuse_capture() const {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    FEWBITS_TRY(status_of(cudaStreamIsCapturing(stream, &capture)));
    return capture == cudaStreamCaptureStatusNone ? errc::ok : errc::captured_step;
  }

  /// Follows the last check, so that a refused call leaves nothing in the stream.
  [[nodiscard]] status clear_report() const {
    return report == nullptr ? status{} : status_of(cudaMemsetAsync(report, 0, sizeof *report, stream));
  }

  template <bool IsContiguous, class Op>
  [[nodiscard]] status launch(const Op& op, i64 begin, i64 end) const {
    static_assert(sizeof op <= 4000, "fewbits: the function is too large for a kernel's arguments");
    if (begin == end) return {};
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(divide_up(end - begin, i64{block_threads} * thread_elements)));
    config.blockDim = dim3(block_threads);
    config.stream = stream;
    return status_of(cudaLaunchKernelEx(&config, kernel<IsContiguous, Op>, op, begin, end, report, stop));
  }

  template <class Op>
  [[nodiscard]] status run(const Op& op, i64 count) const {
    const i64 plain_end = is_contiguous ? align_down(count, thread_elements) : 0;
    FEWBITS_TRY(launch<true>(op, 0, plain_end));
    return launch<false>(op, plain_end, count);
  }

  /// For a job that only looks. A fault that it finds stops the jobs that follow.
  template <class Op>
  status look(const Op& op, i64 count) {
    const status outcome = run(op, count);
    stop = stop_after::any_fault;
    return outcome;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
