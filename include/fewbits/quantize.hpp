// Quantize and dequantize with given parameters.
#pragma once

#include "detail/run/coding.hpp"

namespace fewbits {

/// Writes `clamp(rne(x / scale) + zero_point, qmin, qmax)`, or for a float code `x / scale` converted with saturation.
/// Infinities saturate, and NaN gives the zero point. Scales must be normal fp32 numbers, and zero points must fit
/// the code type. It works in place if `out` is contiguous and starts at `in`'s address.
///
/// Options: `arithmetic` (by default `reciprocal`), `qrange`, `non_finite`, `stochastic` with `generator` and `within`,
/// `noise`, `isa`, `parallel`.
template <class In, class Out, class Scheme, class... Options>
static status quantize(In&& in, Out&& out, const Scheme& scheme, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template quantize<In, Out, Scheme>()) {
    using code = detail::element_t<Out>;
    const detail::options list = detail::gather_options(options...);
    return detail::run_coding<code, detail::has_option<detail::option::draws, Options...>, detail::role::output>(
        in, out, scheme, list, true,
        detail::quantize_kernels<detail::element_t<In>, code, detail::features_for<Options...>, Scheme>(list.set));
  } else {
    return {};
  }
}

/// Writes `float(code - zero_point) * scale`, rounded once more if `out` is narrower than fp32. Any finite scale will
/// do. It works in place if both are contiguous and start at one address.
///
/// Options: `accumulate` (adds to `out`), `isa`, `parallel`.
template <class In, class Out, class Scheme, class... Options>
static status dequantize(In&& in, Out&& out, const Scheme& scheme, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template dequantize<In, Out, Scheme>()) {
    using code = detail::element_t<In>;
    constexpr bool adds = detail::has_option<detail::option::adds, Options...>;
    constexpr detail::role use = adds ? detail::role::update : detail::role::output;
    const detail::options list = detail::gather_options(options...);
    return detail::run_coding<code, false, use>(
        in, out, scheme, list, false, detail::dequantize_kernels<code, detail::element_t<Out>, adds, Scheme>(list.set));
  } else {
    return {};
  }
}

}  // namespace fewbits
