// Chooses qparams on the general path, a batch of groups at a time.
#pragma once

#include "batches.hpp"
#include "coding.hpp"
#include "qparam_writer.hpp"

namespace fewbits::detail {
namespace {

struct choosing_plan {
  const scheme_arguments& arrays;
  const checked_scheme& scheme;
  measure_kernel* measure;
  recipe_kernel* choose;
  const recipe_constants& rule;
  const qparam_writer& writer;
};

/// Measures, chooses and stores the qparams of every group. `after_batch` may be null.
FEWBITS_NOINLINE inline status run_choosing(const general_path& path, const choosing_plan& plan,
                                            const after_batch_function* after_batch = nullptr) {
  const checked_scheme& scheme = plan.scheme;
  // The result for a scale that is too large to store is one more than its index.
  const auto choose_batch = [&](const batch& part, minmax_arrays ranges) {
    alignas(cache_line) u32 words[2][max_batch_groups];
    alignas(cache_line) u64 wide[max_batch_groups];
    const parameters chosen{words[0], words[1], wide};
    const i64 valid = plan.choose(ranges, part.groups, plan.rule, chosen);
    if (valid == recipe_saw_non_finite) return saw_non_finite;
    if (valid != part.groups) return static_cast<u64>(part.first_group + valid) + 1;
    store_qparams(plan.writer, chosen, part.groups, [&](int k, const void* elements) {
      scatter(k == 0 ? scheme.scales : scheme.zero_points, part.first_group, part.groups, elements);
    });
    return no_fault;
  };
  const task_result result =
      after_batch == nullptr
          ? measure_input(path, scheme.by, scheme.groups, plan.measure, choose_batch)
          : for_each_batch({path.layouts[0], scheme.groups, plan.measure, path.threads}, choose_batch, after_batch);
  if (result == saw_non_finite) return find_non_finite(path, plan.measure);
  if (result != no_fault) return {errc::scale_overflow, result - 1};
  if (scheme.has_zero_points) clear_padding(plan.arrays.zero_points, scheme.zero_points);
  return {};
}

/// Whether quantizing each batch as soon as it is chosen is safe, and saves a trip to memory.
FEWBITS_NOINLINE inline bool can_quantize_each_batch(const general_path& path, const checked_scheme& scheme) {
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

/// Chooses, and quantizes each batch while it is still in the cache.
template <unsigned Draws>
status run_choosing_and_coding(general_path& path, const choosing_plan& choosing, coding_plan<array_source>& coding,
                               const draw_source& random) {
  FEWBITS_TRY(choose_order_for(path, axis_order::fixed, coding.source, full_cache_size));
  path.stores_non_temporal = path.layouts[1].bits >= 8;
  const auto quantize = [&](const pass& over, i64 groups_chosen) {
    // The qparam cache must not read ahead, into groups that are still to be chosen.
    coding_plan<array_source> so_far = coding;
    so_far.source.scheme.groups.groups = groups_chosen;
    static_cast<void>(run_pass_out_of_line<coding_processor<Draws, array_source>>(path, over, so_far, random));
    fence_non_temporal();
  };
  const after_batch_function after_batch = quantize;
  FEWBITS_TRY(run_choosing(path, choosing, &after_batch));
  clear_padding(path.operands[1].source, path.layouts[1]);
  return {};
}

}  // namespace
}  // namespace fewbits::detail
