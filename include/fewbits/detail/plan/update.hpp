// Plans the training updates: the constants of a step, and its noise.
#pragma once

#include "../describe/updates.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

/// Each rounded output of a step adds its own number to the step's stream.
enum noise_slot : u64 { sum_slot, parameter_slot, first_moment_slot, second_moment_slot };

/// The step's own seed and stream are the Philox block whose counter is the step, so that no simple choice of seeds,
/// streams and steps makes two outputs share noise.
inline void use_noise_of_step(draw_source& source, u64 step_number, noise_slot slot) {
  const philox_words own = philox_block(source.seed, {step_number, source.stream}, 10);
  source.seed = own.low;
  source.stream = own.high + slot;
}

template <unsigned Given>
struct sum_planner {
  static constexpr bool is_quick = false;
  factor_kernel* kernel;
  double factor;

  template <class Route>
  status operator()(Route& work, const options& list) const {
    draw_source random;
    FEWBITS_TRY(plan_draws<Given>(work, list, random));
    FEWBITS_TRY(check_factor(factor));
    if constexpr (is_stochastic<Given>) use_noise_of_step(random, list.step_number->number, sum_slot);
    return run_kernel<drawing<Given>>(work, random, kernel, strict::bits(strict::to_single(factor)));
  }
};

template <class X, class Y, unsigned Given>
FEWBITS_INLINE sum_planner<planned<Given>> plan_add_scaled(isa set, const double& factor) {
  return {FEWBITS_KERNEL(set, add_scaled<element_t<X>, element_t<Y>, drawing<Given>>), factor};
}

template <class Optimizer>
adam_constants constants_of(const Optimizer& given, const options& list) {
  const u64 step_number = list.step_number->number;
  constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
  const float rate = strict::to_single(given.lr);
  const float decay = strict::to_single(given.weight_decay);
  const auto weight = [](double beta) { return strict::bits(strict::to_single(strict::sub(1.0, beta))); };
  const auto correction = [&](double beta) {
    return strict::sub(1.0F, strict::to_single(strict::power(strict::to_double(strict::to_single(beta)), step_number)));
  };
  return {list.factor == nullptr ? fp32_one : strict::bits(strict::to_single(list.factor->value)),
          strict::bits(rate),
          strict::bits(is_decoupled ? strict::mul(rate, decay) : decay),
          weight(given.beta1),
          weight(given.beta2),
          strict::bits(correction(given.beta1)),
          strict::bits(strict::sqrt(correction(given.beta2))),
          strict::bits(strict::to_single(given.eps)),
          is_decoupled};
}

/// A pass over the gradients alone, so that a fault leaves nothing written.
FEWBITS_NOINLINE inline status look_at_gradients(job work, factor_kernel* check, u32 factor) {
  work.operand_count = 1;
  return execute_stage(work, [&](run& part) { return check(part, factor); });
}

/// The job's tensors are the gradients, the parameters and the two moments.
template <unsigned Draws>
FEWBITS_NOINLINE status run_adam(job& work, u64 step_number, draw_source (&random)[3], const adam_constants& constants,
                                 adam_kernel* kernel) {
  if constexpr (Draws != 0) {
    use_noise_of_step(random[0], step_number, parameter_slot);
    random[2] = random[1] = random[0];
    random[1].stream += first_moment_slot - parameter_slot;
    random[2].stream += second_moment_slot - parameter_slot;
  }
  arrange(work, Draws == 0);
  return execute(work, [&](const pass& over) {
    draws_for<Draws> draws[] = {{random[0], over.end, 1}, {random[1], over.end, 2}, {random[2], over.end, 3}};
    return cover(work, over, [&](run& part) {
      for (int k = 0; k < 3; ++k) {
        if (work.layouts[k + 1].bits == 16) draws[k].serve(part, k);
      }
      kernel(part, constants);
      return faults{};
    });
  });
}

/// `check` is needed only if `Given` has `option::on_non_finite`.
template <unsigned Given, class Optimizer>
FEWBITS_INLINE status take_adam_step(job& work, const options& list, const Optimizer& optimizer, adam_kernel* kernel,
                                     factor_kernel* check) {
  draw_source random[3];
  FEWBITS_TRY(plan_draws<Given>(work, list, random[0]));
  FEWBITS_TRY(check_adam(optimizer, list));
  const adam_constants constants = constants_of(optimizer, list);
  if constexpr ((Given & option::on_non_finite) != 0) {
    if (list.on_non_finite == non_finite::error) FEWBITS_TRY(look_at_gradients(work, check, constants.gradient_factor));
  }
  return run_adam<drawing<Given>>(work, list.step_number->number, random, constants, kernel);
}

template <class Gradient, class Parameter, class First, class Second, class Optimizer, unsigned Given>
status plan_adam(job& work, const options& list, const Optimizer& optimizer) {
  factor_kernel* check = nullptr;
  if constexpr ((Given & option::on_non_finite) != 0) check = FEWBITS_KERNEL(list.set, check_gradients<Gradient>);
  return take_adam_step<Given>(
      work, list, optimizer, FEWBITS_KERNEL(list.set, adam<Gradient, Parameter, First, Second, drawing<Given>>), check);
}

}  // namespace
}  // namespace fewbits::detail
