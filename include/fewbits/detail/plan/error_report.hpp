// Plans `measure_error`.
#pragma once

#include "../run/error_sums.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

template <class Exact, class Approximate>
FEWBITS_INLINE status plan_compare(general_path& path, const options& opts, error_report& report) {
  return run_comparison(path, opts, report, FEWBITS_KERNEL(opts.target, add_errors<Exact, Approximate>));
}

/// `Kernel` is called as a `round_trip_kernel`.
template <class Source, class Kernel>
FEWBITS_NOINLINE status compare_round_trip(general_path& path, const options& opts, error_report& report,
                                           const coding_request<Source>& quantizing,
                                           const coding_request<Source>& dequantizing, Kernel kernel,
                                           error_kernel* compare) {
  qrange codes{};
  coding_plan<Source> there;
  coding_plan<Source> back;
  FEWBITS_TRY(check_codes(*quantizing.code, opts, codes));
  FEWBITS_TRY(plan_coding(path, opts, quantizing, codes, there));
  FEWBITS_TRY(plan_coding(path, opts, dequantizing, codes, back));
  return run_round_trip(path, opts, report, there, back, kernel, compare);
}

template <class Code, class In, class Scheme, unsigned OptionMask>
FEWBITS_INLINE status plan_measure_error(general_path& path, const options& opts, error_report& report,
                                         const Scheme& scheme) {
  using value = element_t<In>;
  const isa target = opts.target;
  return compare_round_trip(
      path, opts, report, request_side<Code>(target, scheme, direction::quantize),
      request_side<Code>(target, scheme, direction::dequantize),
      FEWBITS_KERNEL(target,
                     measure_error<value, code_under<Code, Scheme>, features_for<OptionMask>, is_per_tensor<Scheme>>),
      FEWBITS_KERNEL(target, add_errors<value, float>));
}

}  // namespace
}  // namespace fewbits::detail
