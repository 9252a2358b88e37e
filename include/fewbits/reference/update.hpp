// References for the training updates.
#pragma once

#include "../detail/describe/updates.hpp"
#include "stream.hpp"

namespace fewbits::detail::spec {
namespace {

/// Rounds element `i` of an output. `slot` is 0 for a sum, 1 for parameters, and 2 and 3 for the moments.
inline u64 rounded_update(const reference_call& call, const array& out, u64 slot, i64 i, float value) {
  if (call.opts->random == nullptr) return encode(result_of(value), out.type);
  const block own = philox(call.opts->random->seed, call.opts->random->stream, call.opts->step_number->number, 10);
  const u64 seed = u64{own.words[1]} << 32 | own.words[0];
  const u64 stream = u64{own.words[3]} << 32 | own.words[2];
  return encode(result_of(value), out.type, draw_from(seed, stream + slot, call, i));
}

inline status add_multiple(const array& x, const array& y, double given, const options& opts) {
  reference_call call(opts);
  FEWBITS_TRY(call.with(x, role::input).with(y, role::update).check());
  FEWBITS_TRY(check_draws(call));
  FEWBITS_TRY(check_factor(given));
  const float a = strict::to_single(given);
  return write_all(call, y, [&](i64 i) {
    return rounded_update(call, y, 0, i, strict::add(y.single(i), strict::mul(a, x.single(i))));
  });
}

/// PyTorch's `lerp`, by `1 - beta`.
inline float towards(float from, float to, double beta) {
  const float weight = strict::to_single(strict::sub(1.0, beta));
  const float distance = strict::sub(to, from);
  if (strict::is_less(strict::to_double(weight), 0.5)) return strict::fma(weight, distance, from);
  return strict::fma(strict::sub(weight, 1.0F), distance, to);
}

/// `1 - beta^step`, with beta as fp32 and its power by squaring in fp64, from the step's lowest bit.
inline float bias_correction(double beta, u64 step_number) {
  double square = strict::to_double(strict::to_single(beta));
  double product = 1;
  for (int bit = 0; bit < 64; ++bit, square = strict::mul(square, square)) {
    if ((step_number >> bit & 1) != 0) product = strict::mul(product, square);
  }
  return strict::sub(1.0F, strict::to_single(product));
}

/// The second moment in PyTorch's order, for a finite gradient whose square overflows or that meets an infinite moment.
inline float square_past_overflow(float old, float g, double beta) {
  if (strict::bits(old) == fp32_infinity) return old;
  const float weight = strict::to_single(strict::sub(1.0, beta));
  return strict::add(strict::mul(strict::sub(1.0F, weight), old), strict::mul(strict::mul(weight, g), g));
}

inline bool is_f16(const array& moments) { return moments.type.mantissa_bits == type_of<f16>.mantissa_bits; }

template <class Optimizer>
status step_adam(const array& gradients, const array& parameters, const array& first, const array& second,
                 const Optimizer& optimizer, const options& opts) {
  reference_call call(opts);
  call.with(gradients, role::input).with(parameters, role::update).with(first, role::update).with(second, role::update);
  FEWBITS_TRY(call.check());
  FEWBITS_TRY(check_draws(call));
  FEWBITS_TRY(check_adam(optimizer, opts));
  const auto gradient = [&](i64 i) {
    return opts.factor == nullptr ? gradients.single(i)
                                  : strict::mul(gradients.single(i), strict::to_single(opts.factor->value));
  };
  for (i64 i = 0; i < call.count && opts.on_non_finite == non_finite::error; ++i) {
    if (!strict::is_finite(gradient(i))) return {errc::non_finite, static_cast<u64>(i)};
  }
  constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
  const float lr = strict::to_single(optimizer.lr);
  const float weight_decay = strict::to_single(optimizer.weight_decay);
  const float correction1 = bias_correction(optimizer.beta1, opts.step_number->number);
  const float correction2 = bias_correction(optimizer.beta2, opts.step_number->number);
  for (i64 i = 0; i < call.count; ++i) {
    const float decay = strict::mul(is_decoupled ? strict::mul(lr, weight_decay) : weight_decay, parameters.single(i));
    const float p = is_decoupled ? strict::sub(parameters.single(i), decay) : parameters.single(i);
    const float g = is_decoupled ? gradient(i) : strict::add(gradient(i), decay);
    float m = towards(first.single(i), g, optimizer.beta1);
    float v = towards(second.single(i), strict::mul(g, g), optimizer.beta2);
    if (strict::is_finite(g) && !strict::is_finite(v)) {
      v = square_past_overflow(second.single(i), g, optimizer.beta2);
      if (strict::bits(v) == fp32_infinity) m = 0;
    }
    const float denominator =
        strict::add(strict::div(strict::sqrt(v), strict::sqrt(correction2)), strict::to_single(optimizer.eps));
    const float numerator = strict::mul(lr, strict::div(m, correction1));
    parameters.set(i, rounded_update(call, parameters, 1, i, strict::sub(p, strict::div(numerator, denominator))));
    const u64 mean = rounded_update(call, first, 2, i, m);
    const bool saturates = is_f16(first) && strict::is_finite(m) && decode(mean, first.type).what == kind::infinite;
    first.set(i, saturates ? mean - 1 : mean);
    const u64 square = rounded_update(call, second, 3, i, v);
    const bool is_lost = square == 0 && strict::bits(v) != 0;
    second.set(i, is_lost && is_f16(second) ? 1 : square);
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::spec
