// A checked call, and how the general route is to run it.
#pragma once

#include "../describe/groups.hpp"
#include "stage.hpp"

namespace fewbits::detail {
namespace {

struct job;

/// Null unless a tensor is a slice, so that other calls do not compile them.
struct slice_support {
  void (*arrange)(job&, bool may_permute, const grouping*, grid*);
  transpose_kernel* transpose;
};

/// How a kernel for 32-bit elements serves one tensor of another type. Null kernels leave the tensor as it is.
struct bridge {
  conversion_kernel* load;
  conversion_kernel* store;
  conversion rule;  // for storing

  [[nodiscard]] FEWBITS_INLINE bool is_used() const { return load != nullptr || store != nullptr; }
};

/// Only runtime.hpp has bridges, so other calls do not compile their `traverse`.
struct bridging {
  faults (*traverse)(const job&, const pass&, stage);
  void (*fetch)(u64 address, i64 bytes);
  const bridge* of;  // for each tensor
  int used;
};

struct job : call {
  executor threads;
  bool may_fail;  // on its data
  bool is_uncached;
  bool bypasses_cache;
  i64 quantum;    // cutting off a head that is not a multiple of this slows the kernel
  i64 task_unit;  // tasks that start on multiples of this lose nothing to their edges
  i64 strip_row;  // rows of this length are better crossed in strips
  i64 strip_width;
  faults (*traverse)(const job&, const pass&, stage);
  slice_support slices;
  const bridging* bridges;
};

/// Suits the job to its slices, if it has any. `may_permute` says that nothing but its group depends on an element's
/// position; `groups` then follows the new order.
FEWBITS_INLINE void arrange(job& work, bool may_permute, const grouping* by = nullptr, grid* groups = nullptr) {
  if (work.slices.arrange != nullptr) work.slices.arrange(work, may_permute, by, groups);
}

/// Takes a stage over a pass.
FEWBITS_INLINE status cover(const job& work, const pass& over, stage process) {
  return status_of((work.bridges == nullptr ? work.traverse : work.bridges->traverse)(work, over, process));
}

}  // namespace
}  // namespace fewbits::detail
