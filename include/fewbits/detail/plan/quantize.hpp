// Plans quantizing and dequantizing with given parameters: alone, or one after the other in either order.
#pragma once

#include "coding.hpp"

namespace fewbits::detail {
namespace {

/// Made apart from any route, so that both share one copy.
template <class Table, class Draws>
FEWBITS_INLINE auto coding_stage(Table& table, Draws& draws, const coding_kernels* kernels, code_rule rule) {
  return [&table, &draws, kernels, rule](run& part) FEWBITS_HOT {
    draws.serve(part);
    return (*kernels)(part, table.at(part), rule);
  };
}

template <unsigned Draws, class Route, class Source>
FEWBITS_INLINE auto coding_worker(const Route& work, const draw_source& random, const coding<Source>& plan) {
  return [&](const pass& over) FEWBITS_HOT {
    table_for<Source, full_window> table(plan.source);
    if (over.checks_parameters) FEWBITS_TRY(table.check());
    draws_for<Draws> draws(random, over.end);
    return cover(work, over, coding_stage(table, draws, plan.kernels, plan.rule));
  };
}

template <unsigned Draws, class Route, class Source>
FEWBITS_INLINE status run_coding(Route& work, const draw_source& random, coding<Source>& plan) {
  FEWBITS_TRY(arrange(work, Draws == 0 && !work.may_fail, plan.source, full_window));
  constexpr bool is_light = Draws == 0 && std::is_same_v<Source, single_source>;
  return execute<is_light>(work, coding_worker<Draws>(work, random, plan));
}

template <unsigned Given, class Source>
struct coding_planner {
  static constexpr bool is_quick = Given == 0;
  coding_request<Source> request;

  template <class Route>
  FEWBITS_INLINE status operator()(Route& work, const options& list) const {
    qrange codes{};
    draw_source random;
    coding<Source> plan;
    FEWBITS_TRY(check_codes(*request.code, list, codes));
    FEWBITS_TRY(plan_draws<Given>(work, list, random));
    FEWBITS_TRY(plan_coding(work, list, request, codes, plan));
    return run_coding<drawing<Given>>(work, random, plan);
  }
};

template <class In, class Out, class Scheme, unsigned Given>
FEWBITS_INLINE coding_planner<planned<Given>, source_for<Scheme>> plan_quantize(isa set, const Scheme& scheme) {
  return {request_quantizing<element_t<In>, element_t<Out>, Given>(set, scheme)};
}

template <class In, class Out, class Scheme, unsigned Given>
FEWBITS_INLINE coding_planner<planned<Given>, source_for<Scheme>> plan_dequantize(isa set, const Scheme& scheme) {
  return {request_dequantizing<element_t<In>, element_t<Out>, (Given & option::adds) != 0>(set, scheme)};
}

template <class Source>
FEWBITS_COLD status check_values_of(const Source& source) {
  return table_for<Source, small_window>(source).check();
}

/// Both directions in one kernel. If the first side quantizes, it has the draws and both have one scheme.
template <unsigned Given, class First, class Second, class Kernel = recoding_kernel*>
struct recoding_planner {
  static constexpr bool is_quick = false;
  coding_request<First> first_request;
  coding_request<Second> second_request;
  Kernel kernel;

  template <class Route>
  status operator()(Route& work, const options& list) const {
    const bool has_one_scheme = first_request.quantizes;
    qrange codes{};
    draw_source random;
    coding<First> first;
    coding<Second> second;
    FEWBITS_TRY(check_codes(*second_request.code, list, codes));
    FEWBITS_TRY(plan_draws<Given>(work, list, random));
    FEWBITS_TRY(plan_coding(work, list, first_request, codes, first));
    if (const status outcome = plan_coding(work, list, second_request, codes, second); !outcome.ok()) {
      // Faults are reported in the order of the arguments.
      FEWBITS_TRY(check_values_of(first.source));
      return outcome;
    }
    const bool may_permute =
        has_one_scheme ? !is_stochastic<Given> && !work.may_fail : std::is_same_v<First, single_source>;
    FEWBITS_TRY(arrange(work, may_permute, second.source, small_window));
    if constexpr (!std::is_same_v<First, single_source> && !std::is_same_v<Second, single_source>) {
      if (has_one_scheme) first.source.scheme.groups = second.source.scheme.groups;
    }
    FEWBITS_TRY(arrange(work, false, first.source, small_window));
    const code_rule rule = has_one_scheme ? first.rule : second.rule;
    return execute(work, [&](const pass& over) {
      table_for<First, small_window> first_table(first.source);
      table_for<Second, small_window> second_table(second.source);
      if (over.checks_parameters) FEWBITS_TRY(first_table.check());
      if (over.checks_parameters && !has_one_scheme) FEWBITS_TRY(second_table.check());
      draws_for<drawing<Given>> draws(random, over.end);
      return cover(work, over, [&](run& part) {
        draws.serve(part);
        const entries first_entries = first_table.at(part);
        const entries second_entries = second_table.at(part);
        return kernel(part, first_entries, second_entries, rule);
      });
    });
  }
};

template <class Code, class In, class Out, class Scheme, unsigned Given>
FEWBITS_INLINE recoding_planner<planned<Given>, source_for<Scheme>, source_for<Scheme>> plan_fake_quantize(
    isa set, const Scheme& scheme) {
  return {request_side<Code>(set, scheme, true), request_side<Code>(set, scheme, false),
          FEWBITS_KERNEL(set, fake_quantize<element_t<In>, code_under<Code, Scheme>, element_t<Out>,
                                            features_for<Given>, is_per_tensor<Scheme>>)};
}

template <class In, class Out, class From, class To, unsigned Given>
FEWBITS_INLINE recoding_planner<0, source_for<From>, source_for<To>> plan_requantize(isa set, const From& from,
                                                                                     const To& to) {
  return {request_side<element_t<In>>(set, from, false), request_side<element_t<Out>>(set, to, true),
          FEWBITS_KERNEL(set, requantize<code_under<element_t<In>, From>, code_under<element_t<Out>, To>,
                                         features_for<Given>, is_per_tensor<From>, is_per_tensor<To>>)};
}

}  // namespace
}  // namespace fewbits::detail
