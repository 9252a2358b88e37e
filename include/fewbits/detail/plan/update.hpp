// Plans the training updates.
#pragma once

#include "../describe/steps.hpp"
#include "../run/adam.hpp"
#include "../run/elementwise.hpp"
#include "draws.hpp"

namespace fewbits::detail {
namespace {

template <unsigned OptionMask>
struct add_scaled_planner {
  static constexpr bool inlines_fast_path = false;
  factor_kernel* kernel;
  double factor;

  template <class Path>
  status operator()(Path& path, const options& opts) const {
    draw_source random;
    FEWBITS_TRY(plan_draws<OptionMask>(path, opts, random));
    FEWBITS_TRY(check_factor(factor));
    if constexpr (is_stochastic<OptionMask>) use_noise_of_step(random, opts.step_number->number, sum_slot);
    return run_elementwise<draw_features<OptionMask>>(path, kernel, strict::bits(strict::to_single(factor)), random);
  }
};

template <class X, class Y, unsigned OptionMask>
FEWBITS_INLINE add_scaled_planner<planner_options<OptionMask>> make_add_scaled_planner(isa target,
                                                                                       const double& factor) {
  return {FEWBITS_KERNEL(target, add_scaled<element_t<X>, element_t<Y>, draw_features<OptionMask>>), factor};
}

/// Null unless the call may have `non_finite::error`.
template <class Gradient, unsigned OptionMask>
FEWBITS_INLINE factor_kernel* gradient_check([[maybe_unused]] isa target) {
  if constexpr ((OptionMask & option::on_non_finite) != 0) return FEWBITS_KERNEL(target, check_gradients<Gradient>);
  return nullptr;
}

/// Fills in `plan`, and makes every check of a step, that of its gradients included.
template <unsigned OptionMask, class Optimizer>
FEWBITS_INLINE status prepare_adam(general_path& path, const options& opts, const Optimizer& optimizer,
                                   factor_kernel* check, adam_settings& plan) {
  FEWBITS_TRY(plan_draws<OptionMask>(path, opts, plan.random[0]));
  FEWBITS_TRY(check_adam(optimizer, opts));
  plan.constants = constants_of(optimizer, opts);
  for (int k = 0; k < 3; ++k) plan.is_rounded[k] = path.layouts[k + 1].bits == 16;
  if constexpr (is_stochastic<OptionMask>) {
    use_noise_of_step(plan.random[0], opts.step_number->number, parameter_slot);
    plan.random[2] = plan.random[1] = plan.random[0];
    plan.random[1].stream += first_moment_slot - parameter_slot;
    plan.random[2].stream += second_moment_slot - parameter_slot;
  }
  if constexpr ((OptionMask & option::on_non_finite) != 0) {
    if (opts.on_non_finite == non_finite::error)
      FEWBITS_TRY(run_gradient_check(path, check, plan.constants.gradient_factor));
  }
  return {};
}

template <unsigned OptionMask, class Optimizer>
FEWBITS_INLINE status plan_adam_by(general_path& path, const options& opts, const Optimizer& optimizer,
                                   adam_kernel* kernel, factor_kernel* check) {
  adam_plan plan;
  plan.kernel = kernel;
  FEWBITS_TRY(prepare_adam<OptionMask>(path, opts, optimizer, check, plan));
  return run_adam<draw_features<OptionMask>>(path, plan);
}

template <class Gradient, class Parameter, class First, class Second, class Optimizer, unsigned OptionMask>
status plan_adam(general_path& path, const options& opts, const Optimizer& optimizer) {
  return plan_adam_by<OptionMask>(
      path, opts, optimizer,
      FEWBITS_KERNEL(opts.target, adam<Gradient, Parameter, First, Second, draw_features<OptionMask>>),
      gradient_check<Gradient, OptionMask>(opts.target));
}

}  // namespace
}  // namespace fewbits::detail
