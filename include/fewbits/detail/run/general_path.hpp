// A checked call, and how the general route is to run it.
#pragma once

#include "../describe/groups.hpp"
#include "path.hpp"

namespace fewbits::detail {
namespace {

struct general_path;

/// Null unless a tensor is a slice, so that other calls do not compile them.
struct slice_support {
  void (*choose_order)(general_path&, bool may_permute, const grouping*, grid*);
  transpose_kernel* transpose;
};

/// How a kernel for 32-bit elements serves one tensor of another type. Null kernels leave the tensor as it is.
struct staging_cast {
  conversion_kernel* load;
  conversion_kernel* store;
  conversion rule;  // for storing

  [[nodiscard]] FEWBITS_INLINE bool is_used() const { return load != nullptr || store != nullptr; }
};

/// Only runtime.hpp has bridges, so other calls do not compile their `traverse`.
struct staging {
  faults (*traverse)(const general_path&, const pass&, span_function);
  void (*fetch)(u64 address, i64 bytes);
  const staging_cast* of;  // for each tensor
  int used;
};

struct general_path : checked_call {
  executor threads;
  bool may_fail;  // on its data
  bool exceeds_cache;
  bool stores_non_temporal;
  i64 head_multiple;  // cutting off a head that is not a multiple of this slows the kernel
  i64 task_unit;      // tasks that start on multiples of this lose nothing to their edges
  i64 strip_row;      // rows of this length are better crossed in strips
  i64 strip_width;
  faults (*traverse)(const general_path&, const pass&, span_function);
  slice_support slices;
  const staging* casts;
};

/// Suits the job to its slices, if it has any. `may_permute` says that nothing but its group depends on an element's
/// position; `groups` then follows the new order.
FEWBITS_INLINE void choose_order(general_path& path, bool may_permute, const grouping* by = nullptr,
                                 grid* groups = nullptr) {
  if (path.slices.choose_order != nullptr) path.slices.choose_order(path, may_permute, by, groups);
}

/// Takes a stage over a pass.
FEWBITS_INLINE status for_each_span(const general_path& path, const pass& over, span_function process) {
  return status_of((path.casts == nullptr ? path.traverse : path.casts->traverse)(path, over, process));
}

}  // namespace
}  // namespace fewbits::detail
