// What follows from the number of a training step: its noise, and Adam's constants.
#pragma once

#include "../element/adam.hpp"
#include "../element/philox.hpp"
#include "updates.hpp"

namespace fewbits::detail {
namespace {

/// Each rounded output of a step adds its own number to the step's stream.
enum noise_slot : u64 { sum_slot, parameter_slot, first_moment_slot, second_moment_slot };

/// The step's own seed and stream are the Philox block whose counter is the step, so that no simple choice of seeds,
/// streams and steps makes two outputs share noise.
template <class Source>
void use_noise_of_step(Source& source, u64 step_number, noise_slot slot) {
  const philox_words own = philox_block(source.seed, {step_number, source.stream}, 10);
  source.seed = own.low;
  source.stream = own.high + slot;
}

template <class Optimizer>
adam_constants constants_of(const Optimizer& given, const options& opts) {
  const u64 step_number = opts.step_number->number;
  constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
  const float rate = strict::to_single(given.lr);
  const float decay = strict::to_single(given.weight_decay);
  const auto weight = [](double beta) { return strict::bits(strict::to_single(strict::sub(1.0, beta))); };
  const auto correction = [&](double beta) {
    return strict::sub(1.0F, strict::to_single(strict::power(strict::to_double(strict::to_single(beta)), step_number)));
  };
  return {opts.factor == nullptr ? fp32_one : strict::bits(strict::to_single(opts.factor->value)),
          strict::bits(rate),
          strict::bits(is_decoupled ? strict::mul(rate, decay) : decay),
          weight(given.beta1),
          weight(given.beta2),
          strict::bits(correction(given.beta1)),
          strict::bits(strict::sqrt(correction(given.beta2))),
          strict::bits(strict::to_single(given.eps)),
          is_decoupled};
}

}  // namespace
}  // namespace fewbits::detail
