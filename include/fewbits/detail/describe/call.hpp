// Checks a call's element-wise tensors against each other.
#pragma once

#include "../kernels/arguments.hpp"
#include "options.hpp"
#include "tensors.hpp"

namespace fewbits::detail {
namespace {

enum class role { input, output, update };

struct operand {
  tensor source;
  role use;
  transpose_kernel* transpose;  // may be null
};

constexpr int max_operands = 4;

/// Checked tensors with the same number of elements. If there is an input it is first; the main output is last.
struct job {
  const operand* operands;
  int operand_count;
  layout layouts[max_operands];
  dims shape;
  i64 count;
  bool is_flat;  // no tensor has a rank other than 1
  bool is_in_place;

  // How to run it.
  isa set;
  executor threads;
  bool may_fail;
  bool is_uncached;
  bool streams;
  i64 quantum;    // cutting off a head that is not a multiple of this slows the kernel
  i64 strip_row;  // if not 0, rows of this length are better crossed in strips
  i64 strip_width;
};

FEWBITS_INLINE bool is_packed_container(const tensor& source) { return source.shape == nullptr && source.bits < 8; }

FEWBITS_INLINE status check_sizes(job& work) {
  work.is_flat = true;
  work.count = work.layouts[0].count;
  bool is_exact = false;
  for (int k = 0; k < work.operand_count; ++k) {
    const tensor& source = work.operands[k].source;
    if (!is_exact)
      work.count = is_packed_container(source) ? lesser(work.count, work.layouts[k].count) : work.layouts[k].count;
    is_exact = is_exact || !is_packed_container(source);
    if (source.shape == nullptr || source.shape->size() == 1) continue;
    if (!work.is_flat && work.shape != *source.shape) return errc::shape_mismatch;
    work.shape = *source.shape;
    work.is_flat = false;
  }
  if (work.is_flat) work.shape.push_back(work.count);
  for (int k = 0; k < work.operand_count; ++k) {
    if (!fit_count(work.operands[k].source, work.count, work.layouts[k])) return errc::shape_mismatch;
  }
  return {};
}

/// Fills a new `work`, which then points at `operands`.
FEWBITS_NOINLINE inline status check_job(job& work, const operand* operands, int operand_count, const options& list) {
  FEWBITS_TRY(check_values(list));
  work.operands = operands;
  work.operand_count = operand_count;
  work.set = list.set;
  work.threads = list.threads;
  work.is_in_place = work.may_fail = work.is_uncached = work.streams = false;
  work.quantum = 1;
  work.strip_row = work.strip_width = 0;
  for (int k = 0; k < operand_count; ++k) {
    FEWBITS_TRY(check_tensor(operands[k].source, operands[k].use != role::input, work.layouts[k]));
  }
  FEWBITS_TRY(check_sizes(work));
  for (int k = 1; k < operand_count; ++k) {
    for (int other = 0; other < k && operands[k].use != role::input; ++other) {
      const layout& in = work.layouts[other];
      const layout& out = work.layouts[k];
      if (!overlaps(in, out)) continue;
      const bool keeps_output = operands[k].use == role::output || (is_dense(in) && in.bits == out.bits);
      if (operand_count != 2 || !keeps_output || !can_overwrite(in, out)) return errc::overlap;
      work.is_in_place = true;
    }
  }
  return {};
}

/// Checks an array of parameters or draws against the tensors. Either must be apart from what the other writes.
FEWBITS_NOINLINE inline status check_apart(const job& work, const layout& array, bool is_written) {
  for (int k = 0; k < work.operand_count; ++k) {
    if ((is_written || work.operands[k].use != role::input) && overlaps(work.layouts[k], array)) return errc::overlap;
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail
