// Plans measuring and merging ranges, and finding the tensor scale of NVFP4.
#pragma once

#include "choose.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_NOINLINE inline status measure_into(general_path& path, const options& opts, const tensor& output, grouping by,
                                            measure_kernels kernels) {
  non_finite handling{};
  grid groups{};
  range_writing plan;
  FEWBITS_TRY(check_non_finite(opts, scheme_family::affine, handling));
  FEWBITS_TRY(check_range_array(output, path, by, groups, plan.ranges));
  plan.measure = kernels.under(handling);
  plan.store = FEWBITS_KERNEL(opts.target, store_ranges);
  plan.merge = (opts.given & option::adds) != 0 ? FEWBITS_KERNEL(opts.target, merge_pairs) : nullptr;
  if (plan.merge != nullptr) FEWBITS_TRY(check_ranges(plan.ranges));
  return write_ranges(path, by, groups, plan);
}

template <class In, class Out, class Grouping, unsigned OptionMask>
FEWBITS_INLINE status plan_measure_ranges(general_path& path, const options& opts, Out& ranges, Grouping by) {
  return measure_into(path, opts, describe(ranges), describe_grouping(by),
                      measure_kernels_for<element_t<In>, OptionMask>(opts.target));
}

inline status plan_merge_ranges(general_path& path, const options& opts) {
  FEWBITS_TRY(check_ranges(path.layouts[0]));
  FEWBITS_TRY(check_ranges(path.layouts[1]));
  return run_merging(path, FEWBITS_KERNEL(opts.target, merge_pairs));
}

inline status find_tensor_scale(general_path& path, const options& opts, float& scale, measure_kernels kernels) {
  constexpr float largest = 6 * 448;  // an e2m1 code under an e4m3fn scale
  range whole{};
  const view<range> output(&whole, 1);
  FEWBITS_TRY(measure_into(path, opts, describe(output), describe_grouping(by_tensor{}), kernels));
  const u32 absmax = greater(strict::bits(whole.lo) & fp32_magnitude, strict::bits(whole.hi));
  const u32 quotient = strict::bits(strict::div(bit_cast<float>(absmax), largest));
  scale = absmax == 0 ? 1.0F : bit_cast<float>(greater(quotient, least_tensor_scale));
  return {};
}

template <class In, unsigned OptionMask>
FEWBITS_INLINE status plan_tensor_scale(general_path& path, const options& opts, float& scale) {
  return find_tensor_scale(path, opts, scale, measure_kernels_for<element_t<In>, OptionMask>(opts.target));
}

}  // namespace
}  // namespace fewbits::detail
