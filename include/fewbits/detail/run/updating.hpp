// The stages of training updates, and the noise of each step.
#pragma once

#include "../describe/updates.hpp"
#include "stages.hpp"

namespace fewbits::detail {
namespace {

/// The step's own seed and stream are the Philox block whose counter is the step, so that no simple choice of seeds,
/// streams and steps makes two outputs share noise.
inline random_source noise_of_step(random_source source, u64 step_number, noise_slot slot) {
  philox_input input = make_philox_input(source.seed, source.stream, 10);
  input.block_high = static_cast<u32>(step_number >> 32);
  const block_run block{static_cast<u32>(step_number), 1};
  u32 words[4 * spare_blocks];
  scalar::philox(input, &block, 1, words);
  source.seed = read_as<u64>(words);
  source.stream = read_as<u64>(words + 2) + slot;
  return source;
}

class adding_step {
 public:
  struct plan {
    void (*kernel)(const run&, u32 factor);
    u32 factor;
  };

  explicit adding_step(const plan& given) : plan_(given) {}

  [[nodiscard]] FEWBITS_INLINE faults apply(const stretch& part) const {
    plan_.kernel(part.work, plan_.factor);
    return 0;
  }

 private:
  plan plan_;
};

template <bool Stochastic>
FEWBITS_NOINLINE status run_add_scaled(const operand* operands, double given, const options& list,
                                       void (*kernel)(const run&, u32)) {
  const default_float_mode mode;
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<adding_step> plan;
  FEWBITS_TRY(prepare_draws<Stochastic>(list, work, plan.random));
  float factor = 0;
  FEWBITS_TRY(check_factor(given, factor));
  plan.step = {kernel, strict::bits(factor)};
  if constexpr (Stochastic) {
    plan.random = noise_of_step(plan.random, list.step_number->number, sum_slot);
  } else {
    use_memory_order(work);
  }
  return execute<step_stage<adding_step, Stochastic>>(work, plan);
}

struct adam_plan {
  void (*kernel)(const adam_run&, const adam_constants&);
  adam_constants constants;
  random_source random[3];  // unset under nearest rounding
};

/// The job's tensors are the gradients, the parameters and the two moments.
template <bool DrawsForParameters, bool DrawsForMoments>
class adam_stage final : public stage {
 public:
  adam_stage(const adam_plan& plan, const job& work)
      : parameters_(plan.random[0], work.set),
        first_(plan.random[1], work.set),
        second_(plan.random[2], work.set),
        plan_(plan),
        work_(work) {}

  faults process(const piece& part) override {
    for (i64 done = 0; done < part.count;) {
      const auto at = [&](int k) { return part.at[k] + done * (work_.layouts[k].bits / 8); };
      const i64 position = part.position + done;
      i64 count = part.count - done;
      const auto drawn = [&](auto& draws, int k) {
        return draws.at(position, count, part.horizon, elements_ahead(work_, k, at(k)));
      };
      adam_run rest{at(0), {at(1), at(2), at(3)}, {drawn(parameters_, 1), drawn(first_, 2), drawn(second_, 3)}, 0};
      rest.count = count;
      plan_.kernel(rest, plan_.constants);
      done += count;
    }
    return 0;
  }

 private:
  draws_for<DrawsForParameters> parameters_;
  draws_for<DrawsForMoments> first_;
  draws_for<DrawsForMoments> second_;
  const adam_plan& plan_;
  const job& work_;
};

template <bool DrawsForParameters, bool DrawsForMoments, class Optimizer>
FEWBITS_NOINLINE status run_adam(const operand* operands, const Optimizer& optimizer, const options& list,
                                 void (*kernel)(const adam_run&, const adam_constants&)) {
  constexpr bool is_stochastic = DrawsForParameters || DrawsForMoments;
  const default_float_mode mode;
  job work;
  FEWBITS_TRY(check_job(work, operands, 4, list));
  random_source random{};
  FEWBITS_TRY(prepare_draws<is_stochastic>(list, work, random));
  adam_plan plan;
  plan.kernel = kernel;
  FEWBITS_TRY(check_adam(optimizer, list.step_number->number, plan.constants));
  if constexpr (is_stochastic) {
    constexpr noise_slot slots[] = {parameter_slot, first_moment_slot, second_moment_slot};
    for (int k = 0; k < 3; ++k) plan.random[k] = noise_of_step(random, list.step_number->number, slots[k]);
  } else {
    use_memory_order(work);
  }
  return execute<adam_stage<DrawsForParameters, DrawsForMoments>>(work, plan);
}

}  // namespace
}  // namespace fewbits::detail
