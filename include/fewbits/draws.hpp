// The random stream itself.
#pragma once

#include "detail/describe/signatures.hpp"
#include "detail/run/generate.hpp"

namespace fewbits {

/// Fills a uint16 tensor with the draws that stochastic rounding gives its elements, to feed another implementation.
///
/// Options: `stochastic` (required), `generator`, `within`, `isa`, `parallel`.
template <class Out, class... Options>
static status draws(Out&& out, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template draws<Out>()) {
    const detail::options list = detail::gather_options(options...);
    const detail::operand target = detail::operand_of(out, detail::role::output, list.set);
    detail::job work;
    FEWBITS_TRY(detail::check_job(work, &target, 1, list));
    detail::random_source random;
    FEWBITS_TRY(detail::prepare_draws<true>(list, work, random));
    return detail::execute<detail::draws_stage>(work, random);
  } else {
    return {};
  }
}

}  // namespace fewbits
