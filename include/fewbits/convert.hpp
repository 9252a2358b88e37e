// Conversion between float types.
#pragma once

#include "detail/describe/signatures.hpp"
#include "detail/run/stages.hpp"
#include "value.hpp"

namespace fewbits {

/// Converts each element of `in` to `out`'s float type, with one rounding: to nearest, or under `stochastic` or `noise`
/// by its draw. Subnormals are kept, and NaN stays NaN where the type has one. It works in place if `out` is
/// contiguous and starts at `in`'s address.
///
/// Options: `overflow` (by default the format's own overflow value), `non_finite`, `stochastic` with `generator` and
/// `within`, `noise`, `isa`, `parallel`. After an error in the data, `in` is intact.
template <class In, class Out, class... Options>
static status convert(In&& in, Out&& out, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template convert<In, Out>()) {
    constexpr bool draws = detail::has_option<detail::option::draws, Options...>;
    constexpr bool checks = detail::has_option<detail::option::on_overflow | detail::option::on_non_finite, Options...>;
    const detail::options list = detail::gather_options(options...);
    return detail::run_conversion<draws>(
        in, out, list, FEWBITS_KERNEL(list.set, convert<detail::element_t<In>, detail::element_t<Out>, draws, checks>));
  } else {
    return {};
  }
}

}  // namespace fewbits
