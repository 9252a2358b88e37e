// The random stream itself.
#pragma once

#include "detail/plan/generate.hpp"

namespace fewbits {

/// Fills a uint16 tensor with the draws that stochastic rounding gives its elements, to feed another implementation.
///
/// Options: `stochastic` (required), `generator`, `within`, `isa`, `parallel`.
template <class Out, class... Options>
static FEWBITS_INLINE status draws(Out&& out, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template draws<Out>()) {
    return perform_general<plan_write_draws<option_bits<Options...>>>({output_operand(out)},
                                                                      gather_options(options...));
  } else {
    return {};
  }
}

}  // namespace fewbits
