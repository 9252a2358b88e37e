// Conversion between float types.
#pragma once

#include "detail/plan/convert.hpp"
#include "value.hpp"

namespace fewbits {

/// Converts each element of `in` to `out`'s float type, with one rounding: to nearest, or under `stochastic` or `noise`
/// by its draw. Subnormals are kept, and NaN stays NaN where the type has one. It works in place if `out` is
/// contiguous and starts at `in`'s address.
///
/// Options: `overflow` (by default the format's own overflow value), `non_finite`, `stochastic` with `generator` and
/// `within`, `noise`, `isa`, `parallel`. After an error in the data, `in` is intact.
template <class In, class Out, class... Options>
static FEWBITS_INLINE status convert(In&& in, Out&& out, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template convert<In, Out>()) {
    return perform<make_convert_planner<In, Out, option_bits<Options...>>>({input_operand(in), output_operand(out)},
                                                                           gather_options(options...));
  } else {
    return {};
  }
}

}  // namespace fewbits
