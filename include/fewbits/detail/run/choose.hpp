// Choosing by the general route, a batch at a time.
#pragma once

#include "../describe/schemes.hpp"
#include "batches.hpp"
#include "storing.hpp"

namespace fewbits::detail {
namespace {

/// Whether quantizing each batch as soon as it is chosen is safe, and saves a trip to memory.
FEWBITS_NOINLINE inline bool can_follow(const general_path& path, const checked_scheme& scheme) {
  const layout& in = path.layouts[0];
  const layout& out = path.layouts[1];
  if (!exceeds_cache(path.count, in.bits + out.bits) || path.is_in_place || row_stride(in) != 1 || row_stride(out) != 1)
    return false;
  const batching batches(scheme.groups, path.count);
  // Threads could share a byte of packed zero points while they read them back.
  const bool is_packed = scheme.has_zero_points && scheme.zero_points.bits < 8;
  return !uses_threads(path.threads, path.count) ||
         (!is_packed && batches.count() / batches.period() >= least_shared_batches);
}

FEWBITS_NOINLINE inline status choose_all(const general_path& path, const checked_scheme& scheme,
                                          measure_kernel* measure, recipe_kernel* choose, const recipe_constants& rule,
                                          const storing& how, const follower* follow = nullptr) {
  // The verdict for a scale that is too large to store is one more than its index.
  const auto sink = [&](const batch& part, minmax_arrays ranges) {
    alignas(cache_line) u32 words[2][max_batch_groups];
    alignas(cache_line) u64 wide[max_batch_groups];
    const parameters chosen{words[0], words[1], wide};
    const i64 valid = choose(ranges, part.groups, rule, chosen);
    if (valid == recipe_saw_non_finite) return saw_non_finite;
    if (valid != part.groups) return static_cast<u64>(part.first_group + valid) + 1;
    store_parameters(how, chosen, part.groups, [&](int k, const void* elements) {
      scatter(k == 0 ? scheme.scales : scheme.zero_points, part.first_group, part.groups, elements);
    });
    return no_fault;
  };
  const task_result outcome =
      follow == nullptr ? measure_input(path, scheme.by, scheme.groups, measure, sink)
                        : for_each_batch({path.layouts[0], scheme.groups, measure, path.threads}, sink, follow);
  if (outcome == no_fault) return {};
  return outcome == saw_non_finite ? find_non_finite(path, measure) : status{errc::scale_overflow, outcome - 1};
}

}  // namespace
}  // namespace fewbits::detail
