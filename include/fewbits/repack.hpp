// Moving sub-byte codes between the orders that other libraries pack them in.
#pragma once

#include "detail/plan/convert.hpp"

namespace fewbits {

/// Moves packed codes from one order to another, without changing their values. Both tensors must be contiguous and
/// share no byte with a neighbour; the unused bits of the last byte become zero. It works in place.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static FEWBITS_INLINE status repack(In&& in, Out&& out, packing from, packing to, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template repack<In, Out>()) {
    return perform_general<plan_repack<row_of<In>::bits>>({input_operand(in), output_operand(out)},
                                                          gather_options(options...), from, to);
  } else {
    return {};
  }
}

}  // namespace fewbits
