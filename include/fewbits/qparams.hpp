// Choosing scales and zero points from the data.
#pragma once

#include "detail/run/choose.hpp"

namespace fewbits {

/// Chooses the parameters for quantizing to `Code`, and writes them to `scheme` or the arrays that it views. `in` holds
/// values, or one `range` for each group. NaN and infinities are an error, except that they make an MX scale NaN.
/// Finite values come back finite in their own type.
///
/// Options: `recipe` (by default `minmax`; `symmetric` for float codes and for schemes without zero points), `qrange`,
/// `min_scale`, `non_finite` for values or `measured_from` for ranges, `isa`, `parallel`.
template <class Code, class In, class Scheme, class... Options>
static status choose_qparams(In&& in, Scheme&& scheme, const Options&... options) {
  using code = detail::storage_t<Code>;
  if constexpr (detail::accepts<Options...>::template choose_qparams<code, In, Scheme>()) {
    using value = detail::element_t<In>;
    constexpr unsigned given = detail::option_bits<Options...> & (detail::option::rule | detail::option::on_non_finite);
    const detail::default_float_mode mode;
    const detail::options list = detail::gather_options(options...);
    const detail::operand source{detail::describe(in), detail::role::input, nullptr};
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, &source, 1, list));
    const detail::scheme_arguments arrays = detail::describe_scheme(scheme);
    detail::chooser plan;
    FEWBITS_TRY(detail::plan_choice<value, given>(detail::type_of<code>, scheme, arrays, work, list, plan));
    return detail::choose_all<value, given, detail::bare_t<Scheme>>(work, arrays, plan);
  } else {
    return {};
  }
}

/// `choose_qparams` and then `quantize`, with each token or block quantized while it is still in the cache. It takes
/// the options of both, and works in place.
template <class In, class Out, class Scheme, class... Options>
static status quantize_dynamic(In&& in, Out&& out, Scheme&& scheme, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template quantize_dynamic<In, Out, Scheme>()) {
    using value = detail::element_t<In>;
    using code = detail::element_t<Out>;
    constexpr unsigned given = detail::option_bits<Options...> & ~detail::option::execution;
    constexpr unsigned features = detail::features_for<Options...> & ~detail::feature::reporting;
    const detail::default_float_mode mode;
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {detail::operand_of(in, detail::role::input, list.set),
                                        detail::operand_of(out, detail::role::output, list.set)};
    return detail::run_dynamic_job<value, code, given>(
        operands, scheme, list, detail::quantize_kernels<value, code, features, detail::bare_t<Scheme>>(list.set));
  } else {
    return {};
  }
}

}  // namespace fewbits
