// Quantize and dequantize joined into one pass, in either order.
#pragma once

#include "detail/run/coding.hpp"

namespace fewbits {
namespace detail {
namespace {

template <class FirstScheme, class SecondScheme>
using two_codings = chained_steps<step_for<FirstScheme, half_window>, step_for<SecondScheme, half_window>>;

template <class Code, bool Stochastic, class Scheme>
FEWBITS_NOINLINE status run_fake_quantize(const operand* operands, const Scheme& scheme, const options& list,
                                          const coding_kernels& there, const coding_kernels& back) {
  const default_float_mode mode;
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<two_codings<Scheme, Scheme>> plan;
  auto& [first, second, middle_bits] = plan.step;
  FEWBITS_TRY(check_codes(type_of<Code>, list, first.rule));
  FEWBITS_TRY(prepare_draws<Stochastic>(list, work, plan.random));
  FEWBITS_TRY(plan_table(scheme, use_for<Code>(true, first.rule), work, first.table));
  work.may_fail = first.rule.reports_non_finite;
  arrange(work, first.table, half_window, !Stochastic && !work.may_fail);
  second = first;
  FEWBITS_TRY(replan_table(scheme, use_for<Code>(false, first.rule), work.set, second.table));
  first.kernels = there;
  second.kernels = back;
  middle_bits = format<Code>::bits;
  return execute<step_stage<two_codings<Scheme, Scheme>, Stochastic>>(work, plan);
}

template <class InCode, class OutCode, class From, class To>
FEWBITS_NOINLINE status run_requantize(const operand* operands, const From& from, const To& to, const options& list,
                                       const coding_kernels& back, const coding_kernels& there) {
  const default_float_mode mode;
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<two_codings<From, To>> plan;
  auto& [first, second, middle_bits] = plan.step;
  FEWBITS_TRY(check_codes(type_of<OutCode>, list, second.rule));
  first.rule = second.rule;
  FEWBITS_TRY(plan_table(from, use_for<InCode>(false, first.rule), work, first.table));
  FEWBITS_TRY(plan_table(to, use_for<OutCode>(true, second.rule), work, second.table));
  arrange(work, first.table, half_window, false);
  arrange(work, second.table, half_window, is_per_tensor<From>);
  first.kernels = back;
  second.kernels = there;
  middle_bits = format<float>::bits;
  return execute<step_stage<two_codings<From, To>, false>>(work, plan);
}

}  // namespace
}  // namespace detail

/// `quantize` to `Code` and `dequantize` again, without storing the codes. It takes `quantize`'s options, and works in
/// place.
template <class Code, class In, class Out, class Scheme, class... Options>
static status fake_quantize(In&& in, Out&& out, const Scheme& scheme, const Options&... options) {
  using code = detail::storage_t<Code>;
  if constexpr (detail::accepts<Options...>::template fake_quantize<code, In, Out, Scheme>()) {
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {detail::operand_of(in, detail::role::input, list.set),
                                        detail::operand_of(out, detail::role::output, list.set)};
    return detail::run_fake_quantize<code, detail::has_option<detail::option::draws, Options...>>(
        operands, scheme, list,
        detail::quantize_kernels<detail::element_t<In>, code, detail::features_for<Options...>, Scheme>(list.set),
        detail::dequantize_kernels<code, detail::element_t<Out>, false, Scheme>(list.set));
  } else {
    return {};
  }
}

/// `dequantize` integer codes to fp32 under `from` and `quantize` them under `to`, without storing the values. It
/// works in place.
///
/// Options: `arithmetic`, `qrange`, `isa`, `parallel`.
template <class In, class Out, class From, class To, class... Options>
static status requantize(In&& in, Out&& out, const From& from, const To& to, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template requantize<In, Out, From, To>()) {
    using in_code = detail::element_t<In>;
    using out_code = detail::element_t<Out>;
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {detail::operand_of(in, detail::role::input, list.set),
                                        detail::operand_of(out, detail::role::output, list.set)};
    return detail::run_requantize<in_code, out_code>(
        operands, from, to, list, detail::dequantize_kernels<in_code, float, false, From>(list.set),
        detail::quantize_kernels<float, out_code, detail::features_for<Options...>, To>(list.set));
  } else {
    return {};
  }
}

}  // namespace fewbits
