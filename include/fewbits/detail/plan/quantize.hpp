// Plans quantizing and dequantizing with given parameters: alone, or one after the other in either order.
#pragma once

#include "coding.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask, class Source>
struct coding_planner {
  static constexpr bool inlines_fast_path = OptionMask == 0;
  coding_request<Source> request;

  template <class Path>
  FEWBITS_INLINE status operator()(Path& path, const options& opts) const {
    qrange codes{};
    draw_source random;
    coding_plan<Source> plan;
    FEWBITS_TRY(check_codes(*request.code, opts, codes));
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(plan_coding(path, opts, request, codes, plan));
    return run_coding<draw_features<OptionMask>>(path, plan, random);
  }
};

template <class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE coding_planner<planner_options<OptionMask>, source_for<Scheme>> make_quantize_planner(
    isa target, const Scheme& scheme) {
  return {request_quantizing<element_t<In>, element_t<Out>, OptionMask>(target, scheme)};
}

template <class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE coding_planner<planner_options<OptionMask>, source_for<Scheme>> make_dequantize_planner(
    isa target, const Scheme& scheme) {
  return {request_dequantizing<element_t<In>, element_t<Out>, (OptionMask & option::adds) != 0>(target, scheme)};
}

/// Both directions in one kernel. If the first side quantizes, it has the draws and both have one scheme.
template <unsigned OptionMask, class First, class Second, class Kernel = recoding_kernel*>
struct recoding_planner {
  static constexpr bool inlines_fast_path = false;
  coding_request<First> first_request;
  coding_request<Second> second_request;
  Kernel kernel;

  template <class Path>
  status operator()(Path& path, const options& opts) const {
    qrange codes{};
    draw_source random;
    recoding_plan<First, Second, Kernel> plan;
    plan.kernel = kernel;
    plan.quantizes_first = first_request.does == direction::quantize;
    FEWBITS_TRY(check_codes(*second_request.code, opts, codes));
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(plan_coding(path, opts, first_request, codes, plan.first));
    if (const status outcome = plan_coding(path, opts, second_request, codes, plan.second); !outcome.ok()) {
      // Faults are reported in the order of the arguments.
      FEWBITS_TRY(check_qparams_of(plan.first.source));
      return outcome;
    }
    return run_recoding<draw_features<OptionMask>>(path, plan, random);
  }
};

template <class Code, class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE recoding_planner<planner_options<OptionMask>, source_for<Scheme>, source_for<Scheme>>
make_fake_quantize_planner(isa target, const Scheme& scheme) {
  return {request_side<Code>(target, scheme, direction::quantize),
          request_side<Code>(target, scheme, direction::dequantize),
          FEWBITS_KERNEL(target, fake_quantize<element_t<In>, code_under<Code, Scheme>, element_t<Out>,
                                               features_for<OptionMask>, is_per_tensor<Scheme>>)};
}

template <class In, class Out, class From, class To, unsigned OptionMask>
FEWBITS_INLINE recoding_planner<0, source_for<From>, source_for<To>> make_requantize_planner(isa target,
                                                                                             const From& from,
                                                                                             const To& to) {
  return {request_side<element_t<In>>(target, from, direction::dequantize),
          request_side<element_t<Out>>(target, to, direction::quantize),
          FEWBITS_KERNEL(target, requantize<code_under<element_t<In>, From>, code_under<element_t<Out>, To>,
                                            features_for<OptionMask>, is_per_tensor<From>, is_per_tensor<To>>)};
}

}  // namespace
}  // namespace fewbits::detail
