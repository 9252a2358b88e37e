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
  faults (*kernel)(const run&, const u32&);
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
adam_constants constants_of(const Optimizer& given, u64 step_number) {
  constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
  const float rate = strict::to_single(given.lr);
  const float decay = strict::to_single(given.weight_decay);
  const auto weight = [](double beta) { return strict::bits(strict::to_single(strict::sub(1.0, beta))); };
  const auto correction = [&](double beta) {
    return strict::sub(1.0F, strict::to_single(strict::power(strict::to_double(strict::to_single(beta)), step_number)));
  };
  return {strict::bits(rate),
          strict::bits(is_decoupled ? strict::mul(rate, decay) : decay),
          weight(given.beta1),
          weight(given.beta2),
          strict::bits(correction(given.beta1)),
          strict::bits(strict::sqrt(correction(given.beta2))),
          strict::bits(strict::to_single(given.eps)),
          is_decoupled};
}

/// The job's tensors are the gradients, the parameters and the two moments.
template <unsigned DrawsForParameters, unsigned DrawsForMoments>
FEWBITS_NOINLINE status run_adam(job& work, u64 step_number, draw_source (&random)[3], const adam_constants& constants,
                                 void (*kernel)(const run&, const adam_constants&)) {
  if constexpr ((DrawsForParameters | DrawsForMoments) != 0) {
    use_noise_of_step(random[0], step_number, parameter_slot);
    random[2] = random[1] = random[0];
    random[1].stream += first_moment_slot - parameter_slot;
    random[2].stream += second_moment_slot - parameter_slot;
  }
  arrange(work, (DrawsForParameters | DrawsForMoments) == 0);
  return execute(work, [&](const pass& over) {
    draws_for<DrawsForParameters> parameters(random[0], over.end, 1);
    draws_for<DrawsForMoments> first(random[1], over.end, 2);
    draws_for<DrawsForMoments> second(random[2], over.end, 3);
    return cover(work, over, [&](run& part) {
      parameters.serve(part, 0);
      first.serve(part, 1);
      second.serve(part, 2);
      kernel(part, constants);
      return faults{};
    });
  });
}

template <class Gradient, class Parameter, class Moment, class Optimizer, unsigned Given>
status plan_adam(job& work, const options& list, const Optimizer& optimizer) {
  constexpr unsigned draws = drawing<Given>;
  const u64 step_number = list.step_number->number;
  draw_source random[3];
  FEWBITS_TRY(plan_draws<Given>(work, list, random[0]));
  FEWBITS_TRY(check_adam(optimizer, step_number));
  return run_adam<(sizeof(Parameter) == 2 ? draws : 0), (sizeof(Moment) == 2 ? draws : 0)>(
      work, step_number, random, constants_of(optimizer, step_number),
      FEWBITS_KERNEL(list.set, adam<Gradient, Parameter, Moment, draws>));
}

}  // namespace
}  // namespace fewbits::detail
