// Training updates in one pass. They take fp32, bf16 or f16 tensors, compute in fp32, and round each output once.
#pragma once

#include "detail/plan/moments.hpp"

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
template <class Gradients, class Parameters, class First, class Second, class Optimizer, class... Options,
          detail::unless_moments<First> = 0>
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

/// The same step with `quantized_moments`, which take 2.05 bytes for each element. The parameter's update uses the
/// moments before they are rounded. An element whose moments are not finite starts again from zeros.
///
/// It needs `stochastic`, also for fp32 parameters. Under `within`, the box's rows must start on a multiple of 256, and
/// end on one or with the global row. A shard then has the bits of the whole tensor.
template <class Gradients, class Parameters, class First, class Second, class Scales, class Optimizer, class... Options>
static FEWBITS_INLINE status adam_step(Gradients&& gradients, Parameters&& parameters,
                                       const detail::held_moments<First, Second, Scales>& moments,
                                       const Optimizer& optimizer, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template quantized_adam_step<Gradients, Parameters, bare_t<decltype(moments)>,
                                                                  Optimizer>()) {
    return perform_general<
        plan_quantized_adam<element_t<Gradients>, element_t<Parameters>, Optimizer, option_bits<Options...>>>(
        {input_operand(gradients), output_operand(parameters, /*is_read_too=*/true),
         output_operand(moments.first, /*is_read_too=*/true), output_operand(moments.second, /*is_read_too=*/true)},
        gather_options(options...), optimizer, describe(moments.scales));
  } else {
    return {};
  }
}

/// Rounds fp32 moments to the nearest `quantized_moments`. An element with a moment that is not finite, or with a
/// negative second moment, counts as zeros. Options: `isa`, `parallel`.
template <class First, class Second, class Moments, class... Options>
static FEWBITS_INLINE status quantize_moments(First&& first, Second&& second, const Moments& moments,
                                              const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template quantize_moments<First, Second, Moments>()) {
    return perform_general<plan_quantize_moments>(
        {input_operand(first), input_operand(second), output_operand(moments.first), output_operand(moments.second)},
        gather_options(options...), describe(moments.scales));
  } else {
    return {};
  }
}

/// Writes the fp32 moments that `quantized_moments` stand for. They are finite, whatever the codes and scales hold.
/// Options: `isa`, `parallel`.
template <class Moments, class First, class Second, class... Options>
static FEWBITS_INLINE status dequantize_moments(const Moments& moments, First&& first, Second&& second,
                                                const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template dequantize_moments<Moments, First, Second>()) {
    return perform_general<plan_dequantize_moments>(
        {input_operand(moments.first), input_operand(moments.second), output_operand(first), output_operand(second)},
        gather_options(options...), describe(moments.scales));
  } else {
    return {};
  }
}

}  // namespace fewbits
