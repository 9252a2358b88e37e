// Plans the training updates.
#pragma once

#include "../describe/steps.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
struct sum_planner {
  static constexpr bool is_quick = false;
  factor_kernel* kernel;
  double factor;

  template <class Path>
  status operator()(Path& path, const options& opts) const {
    draw_source random;
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(check_factor(factor));
    if constexpr (is_stochastic<OptionMask>) use_noise_of_step(random, opts.step_number->number, sum_slot);
    return run_kernel<draw_features<OptionMask>>(path, random, kernel, strict::bits(strict::to_single(factor)));
  }
};

template <class X, class Y, unsigned OptionMask>
FEWBITS_INLINE sum_planner<planner_options<OptionMask>> plan_add_scaled(isa target, const double& factor) {
  return {FEWBITS_KERNEL(target, add_scaled<element_t<X>, element_t<Y>, draw_features<OptionMask>>), factor};
}

/// A pass over the gradients alone, so that a fault leaves nothing written.
FEWBITS_NOINLINE inline status look_at_gradients(general_path path, factor_kernel* check, u32 factor) {
  path.operand_count = 1;
  return execute_stage(path, [&](span& part) { return check(part, factor); });
}

/// The job's tensors are the gradients, the parameters and the two moments.
template <unsigned Draws>
FEWBITS_NOINLINE status run_adam(general_path& path, u64 step_number, draw_source (&random)[3],
                                 const adam_constants& constants, adam_kernel* kernel) {
  if constexpr (Draws != 0) {
    use_noise_of_step(random[0], step_number, parameter_slot);
    random[2] = random[1] = random[0];
    random[1].stream += first_moment_slot - parameter_slot;
    random[2].stream += second_moment_slot - parameter_slot;
  }
  choose_order(path, Draws == 0);
  return execute(path, [&](const pass& over) {
    draws_for<Draws> draws[] = {{random[0], over.end, 1}, {random[1], over.end, 2}, {random[2], over.end, 3}};
    return for_each_span(path, over, [&](span& part) {
      for (int k = 0; k < 3; ++k) {
        if (path.layouts[k + 1].bits == 16) draws[k].fill(part, k);
      }
      kernel(part, constants);
      return faults{};
    });
  });
}

/// `check` is needed only if `OptionMask` has `option::on_non_finite`.
template <unsigned OptionMask, class Optimizer>
FEWBITS_INLINE status take_adam_step(general_path& path, const options& opts, const Optimizer& optimizer,
                                     adam_kernel* kernel, factor_kernel* check) {
  draw_source random[3];
  FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random[0]));
  FEWBITS_TRY(check_adam(optimizer, opts));
  const adam_constants constants = constants_of(optimizer, opts);
  if constexpr ((OptionMask & option::on_non_finite) != 0) {
    if (opts.on_non_finite == non_finite::error) FEWBITS_TRY(look_at_gradients(path, check, constants.gradient_factor));
  }
  return run_adam<draw_features<OptionMask>>(path, opts.step_number->number, random, constants, kernel);
}

template <class Gradient, class Parameter, class First, class Second, class Optimizer, unsigned OptionMask>
status plan_adam(general_path& path, const options& opts, const Optimizer& optimizer) {
  factor_kernel* check = nullptr;
  if constexpr ((OptionMask & option::on_non_finite) != 0)
    check = FEWBITS_KERNEL(opts.target, check_gradients<Gradient>);
  return take_adam_step<OptionMask>(
      path, opts, optimizer,
      FEWBITS_KERNEL(opts.target, adam<Gradient, Parameter, First, Second, draw_features<OptionMask>>), check);
}

}  // namespace
}  // namespace fewbits::detail
