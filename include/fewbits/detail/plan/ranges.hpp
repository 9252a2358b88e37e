// Plans measuring and merging ranges, and finding the tensor scale of NVFP4.
#pragma once

#include "choose.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_NOINLINE inline status measure_into(job& work, const options& list, const tensor& output, grouping by,
                                            measure_kernels kernels) {
  non_finite handling{};
  grid groups{};
  range_writing plan;
  FEWBITS_TRY(check_non_finite(list, scheme_family::affine, handling));
  FEWBITS_TRY(check_range_array(output, work, by, groups, plan.ranges));
  plan.measure = kernels.under(handling);
  plan.store = FEWBITS_KERNEL(list.set, store_ranges);
  plan.merge = (list.given & option::adds) != 0 ? FEWBITS_KERNEL(list.set, merge_pairs) : nullptr;
  if (plan.merge != nullptr) FEWBITS_TRY(check_ranges(plan.ranges));
  return write_ranges(work, by, groups, plan);
}

template <class In, class Out, class Grouping, unsigned Given>
FEWBITS_INLINE status plan_measure_ranges(job& work, const options& list, Out& ranges, Grouping by) {
  return measure_into(work, list, describe(ranges), describe_grouping(by), measuring<element_t<In>, Given>(list.set));
}

inline status plan_merge_ranges(job& work, const options& list) {
  FEWBITS_TRY(check_ranges(work.layouts[0]));
  FEWBITS_TRY(check_ranges(work.layouts[1]));
  conversion_kernel* const kernel = FEWBITS_KERNEL(list.set, merge_pairs);
  return execute_stage(work, [&](run& part) { return kernel(part, {}); });
}

inline status find_tensor_scale(job& work, const options& list, float& scale, measure_kernels kernels) {
  constexpr float largest = 6 * 448;  // an e2m1 code under an e4m3fn scale
  range whole{};
  const view<range> output(&whole, 1);
  FEWBITS_TRY(measure_into(work, list, describe(output), describe_grouping(by_tensor{}), kernels));
  const u32 peak = greater(strict::bits(whole.lo) & fp32_magnitude, strict::bits(whole.hi));
  const u32 quotient = strict::bits(strict::div(bit_cast<float>(peak), largest));
  scale = peak == 0 ? 1.0F : bit_cast<float>(greater(quotient, least_tensor_scale));
  return {};
}

template <class In, unsigned Given>
FEWBITS_INLINE status plan_tensor_scale(job& work, const options& list, float& scale) {
  return find_tensor_scale(work, list, scale, measuring<element_t<In>, Given>(list.set));
}

}  // namespace
}  // namespace fewbits::detail
