// Filling any part of a deferred tensor.
#pragma once

#include "detail/plan/generate.hpp"
#include "value.hpp"

namespace fewbits {

/// Fills `out`, a tensor of fp64, fp32, bf16 or f16, with what `defer` recorded: all of it, or under `within` one box
/// or flat range. An element's bits do not depend on the part asked for, and the cost is that of the part alone.
///
/// Options: `within`, `isa`, `parallel`.
template <class Deferred, class Out, class... Options>
static FEWBITS_INLINE status materialize(const Deferred& tensor, Out&& out, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template materialize<Out>()) {
    return perform_general<plan_materialize<element_t<Out>, Deferred>>({output_operand(out)},
                                                                       gather_options(options...), tensor);
  } else {
    return {};
  }
}

}  // namespace fewbits
