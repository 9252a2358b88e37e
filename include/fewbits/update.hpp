// Training updates in one pass. They take fp32, bf16 or f16 tensors, compute in fp32, and round each output once.
#pragma once

#include "detail/describe/signatures.hpp"
#include "detail/run/updating.hpp"

namespace fewbits {

/// `y += a * x`, with the product and the sum each rounded to fp32. `a` must be finite.
///
/// Options: `stochastic` and `step` together, with `generator` and `within`, for a 16-bit `y`; `isa`, `parallel`. Give
/// each tensor its own stream; each step then has its own noise.
template <class X, class Y, class... Options>
static status add_scaled(X&& x, Y&& y, double a, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template add_scaled<X, Y>()) {
    constexpr bool draws = detail::has_option<detail::option::random, Options...>;
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {detail::operand_of(x, detail::role::input, list.set),
                                        detail::operand_of(y, detail::role::update, list.set)};
    return detail::run_add_scaled<draws>(
        operands, a, list, FEWBITS_KERNEL(list.set, add_scaled<detail::element_t<X>, detail::element_t<Y>, draws>));
  } else {
    return {};
  }
}

/// One step of `adam` or `adamw`, with torchao's arithmetic. The moments start as zeros and have one type. Prefer
/// bf16 or fp32 for them: f16 holds the squares of too few gradients.
///
/// Options: `step` (required, from 1), `stochastic` with `generator` and `within`, `isa`, `parallel`. Under
/// `stochastic` each 16-bit output has its own noise, which changes with the step. Give each tensor its own stream.
template <class Gradients, class Parameters, class First, class Second, class Optimizer, class... Options>
static status adam_step(Gradients&& gradients, Parameters&& parameters, First&& first_moments, Second&& second_moments,
                        const Optimizer& optimizer, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template adam_step<Gradients, Parameters, First, Second, Optimizer>()) {
    using parameter = detail::element_t<Parameters>;
    using moment = detail::element_t<First>;
    constexpr bool draws = detail::has_option<detail::option::random, Options...>;
    const detail::options list = detail::gather_options(options...);
    const detail::operand operands[] = {detail::operand_of(gradients, detail::role::input, list.set),
                                        detail::operand_of(parameters, detail::role::update, list.set),
                                        detail::operand_of(first_moments, detail::role::update, list.set),
                                        detail::operand_of(second_moments, detail::role::update, list.set)};
    return detail::run_adam<(draws && sizeof(parameter) == 2), (draws && sizeof(moment) == 2)>(
        operands, optimizer, list,
        FEWBITS_KERNEL(list.set, adam<detail::element_t<Gradients>, parameter, moment, draws>));
  } else {
    return {};
  }
}

}  // namespace fewbits
