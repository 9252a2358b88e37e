// Plans the training updates.
#pragma once

#include "../describe/steps.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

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
