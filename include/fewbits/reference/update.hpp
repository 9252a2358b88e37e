// References for the training updates.
#pragma once

#include "../detail/describe/updates.hpp"
#include "stream.hpp"

namespace fewbits::detail::spec {
namespace {

/// Rounds element `i` of the output that has `slot`.
inline u64 rounded_update(const call& made, const array& out, noise_slot slot, i64 i, float value) {
  if (made.list.random == nullptr) return encode(result_of(value), out.type);
  const block own = philox(made.list.random->seed, made.list.random->stream, made.list.step_number->number, 10);
  const u64 seed = u64{own.words[1]} << 32 | own.words[0];
  const u64 stream = u64{own.words[3]} << 32 | own.words[2];
  return encode(result_of(value), out.type, draw_from(seed, stream + slot, made, i));
}

inline status add_multiple(const array& x, const array& y, double given, const options& list) {
  call made(list);
  FEWBITS_TRY(made.with(x, role::input).with(y, role::update).check());
  FEWBITS_TRY(check_draws(made));
  float a = 0;
  FEWBITS_TRY(check_factor(given, a));
  return write_all(made.work, y, [&](i64 i) {
    return rounded_update(made, y, sum_slot, i, strict::add(y.single(i), strict::mul(a, x.single(i))));
  });
}

/// PyTorch's `lerp`.
inline float towards(float from, float to, u32 weight) {
  const float distance = strict::sub(to, from);
  if (weight < power_of_two<-1>) return strict::fma(single_from(weight), distance, from);
  return strict::fma(strict::sub(single_from(weight), 1.0F), distance, to);
}

template <class Optimizer>
status step_adam(const array& gradients, const array& parameters, const array& first, const array& second,
                 const Optimizer& optimizer, const options& list) {
  call made(list);
  made.with(gradients, role::input).with(parameters, role::update).with(first, role::update).with(second, role::update);
  FEWBITS_TRY(made.check());
  FEWBITS_TRY(check_draws(made));
  adam_constants c{};
  FEWBITS_TRY(check_adam(optimizer, list.step_number->number, c));
  for (i64 i = 0; i < made.work.count; ++i) {
    const float decay = strict::mul(single_from(c.decay), parameters.single(i));
    const float p = c.is_decoupled ? strict::sub(parameters.single(i), decay) : parameters.single(i);
    const float g = c.is_decoupled ? gradients.single(i) : strict::add(gradients.single(i), decay);
    const float m = towards(first.single(i), g, c.weight1);
    const float v = towards(second.single(i), strict::mul(g, g), c.weight2);
    const float denominator =
        strict::add(strict::div(strict::sqrt(v), single_from(c.root_correction2)), single_from(c.epsilon));
    const float numerator = strict::mul(single_from(c.learning_rate), strict::div(m, single_from(c.correction1)));
    parameters.set(
        i, rounded_update(made, parameters, parameter_slot, i, strict::sub(p, strict::div(numerator, denominator))));
    first.set(i, rounded_update(made, first, first_moment_slot, i, m));
    const u64 square = rounded_update(made, second, second_moment_slot, i, v);
    const bool is_lost = square == 0 && strict::bits(v) != 0;
    second.set(i, is_lost && second.type.mantissa_bits == type_of<f16>.mantissa_bits ? 1 : square);
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::spec
