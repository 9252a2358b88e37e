#include <cstring>
#include <fewbits/fewbits.hpp>

#include "trial.hpp"

namespace fuzz {
namespace {

// Usually a small positive number; rarely any, NaN included.
float pick_number(trial& t) {
  float number = static_cast<float>(t.pick(256)) / 256;
  if (t.rarely()) {
    const auto bits = static_cast<std::uint32_t>(t.word());
    std::memcpy(&number, &bits, sizeof number);
  }
  return number;
}

template <class Initialiser>
fb::status materialize_with(trial& t, const Initialiser& initialiser) {
  const auto out = t.tensor<fb::bf16>();
  const fb::within box = t.box();
  const fb::stochastic key = t.stream();
  const auto deferred = fb::defer(box.global_shape, initialiser, key.seed, key.stream);
  return FUZZ_CALL(t, materialize, deferred, out, box);
}

fb::status materialize(trial& t) {
  switch (t.pick(3)) {
    case 0: return materialize_with(t, fb::uniform{-pick_number(t), pick_number(t)});
    case 1: return materialize_with(t, fb::normal{pick_number(t), pick_number(t)});
    default:
      return materialize_with(t, fb::truncated_normal{pick_number(t), pick_number(t), -pick_number(t), pick_number(t)});
  }
}

fb::status add_scaled(trial& t) {
  const auto [x, y] = t.input_and_output<float, fb::bf16>();
  const float factor = pick_number(t);
  const fb::stochastic stream = t.stream();
  const fb::step step{t.word()};
  const fb::within box = t.box();
  return FUZZ_CALL(t, add_scaled, x, y, factor, stream, step, box);
}

fb::status adam_step(trial& t) {
  const auto gradients = t.tensor<const float>();
  const auto parameters = t.tensor<fb::bf16>();
  const auto first_moments = t.tensor<fb::bf16>();
  const auto second_moments = t.tensor<fb::bf16>();
  const fb::adamw optimizer{pick_number(t), pick_number(t), pick_number(t), pick_number(t), pick_number(t)};
  const fb::stochastic stream = t.stream();
  const fb::step step{t.word() + 1};
  const fb::within box = t.box();
  return FUZZ_CALL(t, adam_step, gradients, parameters, first_moments, second_moments, optimizer, step, stream, box);
}

}  // namespace

std::vector<scenario> training_scenarios() { return {materialize, add_scaled, adam_step}; }

}  // namespace fuzz
