// Training updates in one pass. They take fp32, bf16 or f16 tensors, compute in fp32, and round each output once.
#pragma once

#include "detail/plan/update.hpp"

namespace fewbits {

/// `y += a * x`, with the product and the sum each rounded to fp32. `a` must be finite.
///
/// Options: `stochastic` and `step` together, with `generator` and `within`, for a 16-bit `y`; `isa`, `parallel`. Give
/// each tensor its own stream; each step then has its own noise.
template <class X, class Y, class... Options>
static FEWBITS_INLINE status add_scaled(X&& x, Y&& y, double a, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template add_scaled<X, Y>()) {
    return perform<make_add_scaled_planner<X, Y, option_bits<Options...>>>(
        {input_operand(x), output_operand(y, /*is_read_too=*/true)}, gather_options(options...), a);
  } else {
    return {};
  }
}

/// One step of `adam` or `adamw`, with torchao's arithmetic. The moments start as zeros. Prefer bf16 or fp32 for the
/// second: f16 holds the squares of too few gradients. As in PyTorch, an element whose second moment overflows stays
/// finite, and takes no more steps.
///
/// Options: `step` (required, from 1), `gradient_factor`, `non_finite`, `stochastic` with `generator` and `within`,
/// `isa`, `parallel`. Under `non_finite::error`, a gradient that is NaN or infinite, once it has its factor, is
/// reported with nothing written; `skip` is invalid. Under `stochastic` each 16-bit output has its own noise, which
/// changes with the step. Give each tensor its own stream.
template <class Gradients, class Parameters, class First, class Second, class Optimizer, class... Options>
static FEWBITS_INLINE status adam_step(Gradients&& gradients, Parameters&& parameters, First&& first_moments,
                                       Second&& second_moments, const Optimizer& optimizer, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template adam_step<Gradients, Parameters, First, Second, Optimizer>()) {
    return perform_general<plan_adam<element_t<Gradients>, element_t<Parameters>, element_t<First>, element_t<Second>,
                                     Optimizer, option_bits<Options...>>>(
        {input_operand(gradients), output_operand(parameters, /*is_read_too=*/true),
         output_operand(first_moments, /*is_read_too=*/true), output_operand(second_moments, /*is_read_too=*/true)},
        gather_options(options...), optimizer);
  } else {
    return {};
  }
}

}  // namespace fewbits
