// How much a conversion or a quantization loses.
#pragma once

#include "detail/run/compare.hpp"

namespace fewbits {

/// Compares two tensors of values. Elements whose exact value is NaN or infinite are left out; a finite one whose
/// approximation is not has an infinite error. The sums are in fp64, in an order that depends only on the size.
///
/// Options: `accumulate` (adds to what `report` holds), `isa`, `parallel`.
template <class Exact, class Approximate, class... Options, std::enable_if_t<detail::is_tensor<Approximate>, int> = 0>
static status measure_error(Exact&& exact, Approximate&& approximate, error_report& report, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template compare<Exact, Approximate>()) {
    const detail::default_float_mode mode;
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {{detail::describe(exact), detail::role::input, nullptr},
                                        {detail::describe(approximate), detail::role::input, nullptr}};
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, operands, 2, list));
    detail::error_kernel* const kernel =
        FEWBITS_KERNEL(list.set, add_errors<detail::element_t<Exact>, detail::element_t<Approximate>>);
    detail::write_report(detail::sum_errors<detail::comparing_stage>(work, kernel),
                         detail::has_option<detail::option::adds, Options...>, report);
  }
  return {};
}

/// Compares `in` with its `fake_quantize<Code>` in fp32, without storing that, and counts the clipped elements.
///
/// Options: `arithmetic`, `qrange`, `accumulate`, `isa`, `parallel`.
template <class Code, class In, class Scheme, class... Options>
static status measure_error(In&& in, error_report& report, const Scheme& scheme, const Options&... options) {
  using code = detail::storage_t<Code>;
  if constexpr (detail::accepts<Options...>::template measure_error<code, In, Scheme>()) {
    using value = detail::element_t<In>;
    using stage = detail::round_trip_stage<Scheme>;
    const detail::default_float_mode mode;
    const detail::options list = detail::gather_options(options...);
    const detail::operand source{detail::describe(in), detail::role::input, nullptr};
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, &source, 1, list));
    typename stage::plan plan;
    FEWBITS_TRY(detail::check_codes(detail::type_of<code>, list, plan.there.rule));
    FEWBITS_TRY(detail::plan_table(scheme, detail::use_for<code>(true, plan.there.rule), work, plan.there.table));
    plan.there.kernels = detail::quantize_kernels<value, code, detail::features_for<Options...>, Scheme>(list.set);
    plan.back = plan.there;
    FEWBITS_TRY(detail::replan_table(scheme, detail::use_for<code>(false, plan.back.rule), list.set, plan.back.table));
    plan.back.kernels = detail::dequantize_kernels<code, float, false, Scheme>(list.set);
    plan.clipping = detail::clipping_kernels<value, code, Scheme>(list.set);
    plan.compare = FEWBITS_KERNEL(list.set, add_errors<value, float>);
    plan.value_bits = detail::format<value>::bits;
    plan.code_bits = detail::format<code>::bits;
    detail::write_report(detail::sum_errors<stage>(work, plan), detail::has_option<detail::option::adds, Options...>,
                         report);
  }
  return {};
}

}  // namespace fewbits
