// Plans quantizing and dequantizing with given parameters: alone, or one after the other in either order.
#pragma once

#include "coding.hpp"

namespace fewbits::detail {
namespace {

/// Made apart from any route, so that both share one copy.
template <class Table, class Draws>
FEWBITS_INLINE auto coding_stage(Table& cache, Draws& draws, const coding_kernels* kernels, code_rule rule) {
  return [&cache, &draws, kernels, rule](span& part) FEWBITS_HOT {
    draws.fill(part);
    return (*kernels)(part, cache.at(part), rule);
  };
}

template <unsigned Draws, class Path, class Source>
FEWBITS_INLINE auto coding_worker(const Path& path, const draw_source& random, const coding<Source>& plan) {
  return [&](const pass& over) FEWBITS_HOT {
    cache_for<Source, full_cache_size> cache(plan.source);
    if (over.checks_parameters) FEWBITS_TRY(cache.check());
    draws_for<Draws> draws(random, over.end);
    return for_each_span(path, over, coding_stage(cache, draws, plan.kernels, plan.rule));
  };
}

template <unsigned Draws, class Path, class Source>
FEWBITS_INLINE status run_coding(Path& path, const draw_source& random, coding<Source>& plan) {
  FEWBITS_TRY(choose_order(path, Draws == 0 && !path.may_fail, plan.source, full_cache_size));
  constexpr bool is_light = Draws == 0 && std::is_same_v<Source, per_tensor_source>;
  return execute<is_light>(path, coding_worker<Draws>(path, random, plan));
}

template <unsigned OptionMask, class Source>
struct coding_planner {
  static constexpr bool is_quick = OptionMask == 0;
  coding_request<Source> request;

  template <class Path>
  FEWBITS_INLINE status operator()(Path& path, const options& opts) const {
    qrange codes{};
    draw_source random;
    coding<Source> plan;
    FEWBITS_TRY(check_codes(*request.code, opts, codes));
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(plan_coding(path, opts, request, codes, plan));
    return run_coding<draw_features<OptionMask>>(path, random, plan);
  }
};

template <class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE coding_planner<planner_options<OptionMask>, source_for<Scheme>> plan_quantize(isa target,
                                                                                             const Scheme& scheme) {
  return {request_quantizing<element_t<In>, element_t<Out>, OptionMask>(target, scheme)};
}

template <class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE coding_planner<planner_options<OptionMask>, source_for<Scheme>> plan_dequantize(isa target,
                                                                                               const Scheme& scheme) {
  return {request_dequantizing<element_t<In>, element_t<Out>, (OptionMask & option::adds) != 0>(target, scheme)};
}

template <class Source>
FEWBITS_COLD status check_values_of(const Source& source) {
  return cache_for<Source, small_cache_size>(source).check();
}

/// Both directions in one kernel. If the first side quantizes, it has the draws and both have one scheme.
template <unsigned OptionMask, class First, class Second, class Kernel = recoding_kernel*>
struct recoding_planner {
  static constexpr bool is_quick = false;
  coding_request<First> first_request;
  coding_request<Second> second_request;
  Kernel kernel;

  template <class Path>
  status operator()(Path& path, const options& opts) const {
    const bool has_one_scheme = first_request.quantizes;
    qrange codes{};
    draw_source random;
    coding<First> first;
    coding<Second> second;
    FEWBITS_TRY(check_codes(*second_request.code, opts, codes));
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(plan_coding(path, opts, first_request, codes, first));
    if (const status outcome = plan_coding(path, opts, second_request, codes, second); !outcome.ok()) {
      // Faults are reported in the order of the arguments.
      FEWBITS_TRY(check_values_of(first.source));
      return outcome;
    }
    const bool may_permute =
        has_one_scheme ? !is_stochastic<OptionMask> && !path.may_fail : std::is_same_v<First, per_tensor_source>;
    FEWBITS_TRY(choose_order(path, may_permute, second.source, small_cache_size));
    if constexpr (!std::is_same_v<First, per_tensor_source> && !std::is_same_v<Second, per_tensor_source>) {
      if (has_one_scheme) first.source.scheme.groups = second.source.scheme.groups;
    }
    FEWBITS_TRY(choose_order(path, false, first.source, small_cache_size));
    const code_rule rule = has_one_scheme ? first.rule : second.rule;
    return execute(path, [&](const pass& over) {
      cache_for<First, small_cache_size> first_cache(first.source);
      cache_for<Second, small_cache_size> second_cache(second.source);
      if (over.checks_parameters) FEWBITS_TRY(first_cache.check());
      if (over.checks_parameters && !has_one_scheme) FEWBITS_TRY(second_cache.check());
      draws_for<draw_features<OptionMask>> draws(random, over.end);
      return for_each_span(path, over, [&](span& part) {
        draws.fill(part);
        const span_qparams first_qparams = first_cache.at(part);
        const span_qparams second_qparams = second_cache.at(part);
        return kernel(part, first_qparams, second_qparams, rule);
      });
    });
  }
};

template <class Code, class In, class Out, class Scheme, unsigned OptionMask>
FEWBITS_INLINE recoding_planner<planner_options<OptionMask>, source_for<Scheme>, source_for<Scheme>> plan_fake_quantize(
    isa target, const Scheme& scheme) {
  return {request_side<Code>(target, scheme, true), request_side<Code>(target, scheme, false),
          FEWBITS_KERNEL(target, fake_quantize<element_t<In>, code_under<Code, Scheme>, element_t<Out>,
                                               features_for<OptionMask>, is_per_tensor<Scheme>>)};
}

template <class In, class Out, class From, class To, unsigned OptionMask>
FEWBITS_INLINE recoding_planner<0, source_for<From>, source_for<To>> plan_requantize(isa target, const From& from,
                                                                                     const To& to) {
  return {request_side<element_t<In>>(target, from, false), request_side<element_t<Out>>(target, to, true),
          FEWBITS_KERNEL(target, requantize<code_under<element_t<In>, From>, code_under<element_t<Out>, To>,
                                            features_for<OptionMask>, is_per_tensor<From>, is_per_tensor<To>>)};
}

}  // namespace
}  // namespace fewbits::detail
