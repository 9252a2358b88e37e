// Reads and writes the caller's arrays of `range`.
#pragma once

#include "batches.hpp"
#include "passes.hpp"

namespace fewbits::detail {
namespace {

/// Checks ranges that are about to be used or added to. `largest` is that of the values' type.
FEWBITS_NOINLINE inline status check_ranges(const layout& ranges, u32 largest = fp32_largest) {
  if (ranges.count == 0) return {};
  row_cursor row(ranges, 0);
  for (i64 i = 0; i < ranges.count; ++i, row.advance(1)) {
    const byte* pair = byte_at(ranges, row.offset());
    const i64 lo = rank_of(read_as<u32>(pair));
    const i64 hi = rank_of(read_as<u32>(pair + 4));
    if (const u64 absmax = greater(absolute(lo), absolute(hi)); absmax > largest) {
      return {absmax > fp32_largest ? errc::non_finite : errc::out_of_range, static_cast<u64>(i)};
    }
    if (lo > hi) return {errc::reversed_range, static_cast<u64>(i)};
  }
  return {};
}

/// Views the call's ranges as pairs of floats, to be measured again.
FEWBITS_NOINLINE inline void view_as_floats(general_path& path) {
  layout& ranges = path.layouts[0];
  const layout pairs = ranges;
  make_dense(ranges, pairs.data, 2 * pairs.first, 32, 1);
  for (int d = 0; d < pairs.rank; ++d) add_dimension(ranges, pairs.shape[d], 2 * pairs.strides[d]);
  add_dimension(ranges, 2, 1);
  path.strided.choose_order = nullptr;
}

struct range_writing {
  layout ranges;
  measure_kernel* measure;
  faults (*store)(minmax_arrays, i64 count, u32* pairs);
  conversion_kernel* merge;  // null unless the ranges accumulate
};

FEWBITS_NOINLINE inline status write_ranges(const general_path& path, const grouping& by, const grid& groups,
                                            const range_writing& plan) {
  // A bad batch must not spoil the accumulated ranges of those before it, so a first pass only checks.
  bool only_looks = plan.merge != nullptr && batching(groups, path.count).count() > 1;
  const auto sink = [&](const batch& part, minmax_arrays found) {
    alignas(cache_line) u32 pairs[2 * max_batch_groups];
    alignas(cache_line) byte held[8 * max_batch_groups];
    if (plan.store(found, part.groups, pairs) != 0) return saw_non_finite;
    if (only_looks) return no_fault;
    if (plan.merge != nullptr) {
      gather(plan.ranges, part.first_group, part.groups, held, max_lanes);
      span both;
      start_span(both, held, pairs, part.groups);
      plan.merge(both, {});
    }
    scatter(plan.ranges, part.first_group, part.groups, pairs);
    return no_fault;
  };
  for (;; only_looks = false) {
    if (measure_input(path, by, groups, plan.measure, sink) != no_fault) return find_non_finite(path, plan.measure);
    if (!only_looks) return {};
  }
}

/// Widens each of the second tensor's ranges to hold the first's.
inline status run_merging(general_path& path, conversion_kernel* merge) {
  return run_spans(path, [&](span& part) { return merge(part, {}); });
}

}  // namespace
}  // namespace fewbits::detail
