// A call that has passed the full checks, and the settings by which the general path will run it.
#pragma once

#include "spans.hpp"

namespace fewbits::detail {
namespace {

/// Takes a `span_function` over a pass in one order of work: `walk`, `walk_strips` or `walk_panels`.
using traversal = faults(const general_path&, const pass&, span_function);

/// The code for strided tensors. It is null unless a call has one, so that contiguous calls do not compile it.
struct stride_support {
  void (*choose_order)(general_path&, axis_order, const grouping*, grid*);
  transpose_kernel* transpose;
};

/// Converts one tensor to or from the 32-bit elements that a kernel computes in. Null kernels leave it as it is.
struct staging_cast {
  conversion_kernel* load;
  conversion_kernel* store;
  conversion rule;  // for storing

  [[nodiscard]] FEWBITS_INLINE bool is_used() const { return load != nullptr || store != nullptr; }
};

/// Only the calls of runtime.hpp have staging casts, so others do not compile their `traverse`.
struct staging_casts {
  traversal* traverse;
  void (*prefetch)(u64 address, i64 bytes);
  const staging_cast* of_tensor;
  int used;  // how many tensors have one
};

struct general_path : checked_call, path_settings {
  bool exceeds_cache;
  bool stores_non_temporal;
  i64 task_unit;  // a thread's task should start on a multiple of this
  traversal* traverse;
  i64 strip_row_length;  // these two are for `walk_strips`
  i64 strip_width;
  stride_support strided;
  const staging_casts* staging;  // or null
};

FEWBITS_INLINE void choose_order(general_path& path, axis_order order, const grouping* by, grid* groups) {
  if (path.strided.choose_order != nullptr) path.strided.choose_order(path, order, by, groups);
}

FEWBITS_INLINE status for_each_span(const general_path& path, const pass& over, span_function process) {
  return status_of((path.staging == nullptr ? path.traverse : path.staging->traverse)(path, over, process));
}

}  // namespace
}  // namespace fewbits::detail
