// The one kernel template, and the calls of CUDA's runtime. Everything else in this folder is an ordinary function of
// an index.
//
// An op is the functor that the kernel runs, and holds all its arguments. Its `process<Count, IsContiguous>(position,
// fault)` handles 8 elements or 1. For 8 it may return false instead, having written nothing, if they do not share a
// row or a group; the thread then handles them one by one. In a contiguous call they always do, and every tensor is
// aligned. That kernel has no branch between its loads, so they are all in flight together.
#pragma once

#include "../../cuda_options.hpp"
#include "places.cuh"

namespace fewbits::detail::gpu {
namespace {

constexpr int thread_elements = 8;
constexpr unsigned block_threads = 256;

/// Records a fault, unless `fault` holds one that is to be reported first. They are encoded so that the greater wins: a
/// bad scale before a bad zero point before bad data, and then the lower index.
FEWBITS_DEVICE void note_fault(u64& fault, errc cause, i64 index) {
  const u64 kind = cause == errc::invalid_scale ? 3 : cause == errc::invalid_zero_point ? 2 : 1;
  const u64 earliness = fault_index_mask - static_cast<u64>(index);
  fault = greater(fault, kind << fault_class_shift | earliness << fault_cause_bits | static_cast<u64>(cause));
}

/// Processes the positions from `first`, up to 8 of them. Returns their first fault, or 0.
template <bool IsContiguous, class Op>
FEWBITS_DEVICE u64 run_thread(const Op& op, i64 first, i64 count) {
  u64 fault = 0;
  if (first + thread_elements <= count && op.template process<thread_elements, IsContiguous>(first, fault))
    return fault;
  if constexpr (!IsContiguous) {
    const i64 end = lesser(first + thread_elements, count);
    FEWBITS_NO_UNROLL
    for (i64 position = first; position < end; ++position)
      op.template process<1, /*IsContiguous=*/false>(position, fault);
  }
  return fault;
}

/// Which faults from an earlier kernel of the same call make a kernel return at once, so that it writes nothing.
enum class stop_after : u64 { nothing = 0, any_fault = 1, bad_parameter = u64{2} << fault_class_shift };

// Without `__grid_constant__`, which needs sm_70, a kernel may copy its op to local memory.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define FEWBITS_GRID_CONSTANT
#else
#define FEWBITS_GRID_CONSTANT __grid_constant__
#endif

/// The launch bounds ask for only 2 blocks on a multiprocessor, because the assembler would otherwise spill registers
/// of a non-contiguous kernel to fit one more. For a contiguous kernel, 0 leaves the choice to it.
template <bool IsContiguous, class Op>
__global__ void __launch_bounds__(block_threads, IsContiguous ? 0 : 2)
    kernel(const FEWBITS_GRID_CONSTANT Op op, i64 begin, i64 end, cuda::device_status* report, stop_after stop) {
  if (stop != stop_after::nothing && report->word >= static_cast<u64>(stop)) return;
  const i64 thread = i64{blockIdx.x} * block_threads + threadIdx.x;
  const u64 fault = run_thread<IsContiguous>(op, begin + thread * thread_elements, end);
  // Reading first spares a tensor full of faults most of the atomic operations.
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

  /// Fails if the stream is being captured. It is for work that must differ each time, which a CUDA graph would replay
  /// unchanged.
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
    const i64 contiguous_end = is_contiguous ? align_down(count, thread_elements) : 0;
    FEWBITS_TRY(launch</*IsContiguous=*/true>(op, 0, contiguous_end));
    return launch</*IsContiguous=*/false>(op, contiguous_end, count);
  }

  /// Runs an op that only checks. A fault that it finds stops the ops that follow.
  template <class Op>
  status run_check(const Op& op, i64 count) {
    const status outcome = run(op, count);
    stop = stop_after::any_fault;
    return outcome;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
