// References for the training updates.
#pragma once

#include "../detail/describe/updates.hpp"
#include "stream.hpp"

namespace fewbits::detail::spec {
namespace {

/// Element `i`'s draw for an output. `slot` is 0 for a sum, 1 for parameters, and 2 and 3 for the moments.
inline int draw_of_step(const reference_call& call, u64 slot, i64 i) {
  if (call.opts->random == nullptr) return no_draw;
  const block own = philox(call.opts->random->seed, call.opts->random->stream, call.opts->step_number->number, 10);
  const u64 seed = u64{own.words[1]} << 32 | own.words[0];
  const u64 stream = u64{own.words[3]} << 32 | own.words[2];
  return draw_from(seed, stream + slot, call, i);
}

inline u64 rounded_update(const reference_call& call, const array& out, u64 slot, i64 i, float value) {
  return encode(result_of(value), out.type, draw_of_step(call, slot, i));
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

inline float gradient_at(const reference_call& call, const array& gradients, i64 i) {
  const gradient_factor* const factor = call.opts->factor;
  return factor == nullptr ? gradients.single(i) : strict::mul(gradients.single(i), strict::to_single(factor->value));
}

template <class Optimizer>
status check_step(const reference_call& call, const array& gradients, const Optimizer& optimizer) {
  FEWBITS_TRY(check_draws(call));
  FEWBITS_TRY(check_adam(optimizer, *call.opts));
  return first_fault(call.opts->on_non_finite == non_finite::error ? call.count : 0, [&](i64 i) {
    return strict::is_finite(gradient_at(call, gradients, i)) ? errc::ok : errc::non_finite;
  });
}

/// Adam's arithmetic, in a call that has passed `check_step`.
template <class Optimizer>
struct adam_formula {
  const reference_call& call;
  const array& gradients;
  const array& parameters;
  const Optimizer& optimizer;
  float correction1 = bias_correction(optimizer.beta1, call.opts->step_number->number);
  float correction2 = bias_correction(optimizer.beta2, call.opts->step_number->number);

  /// Updates parameter `i`, and its moments in fp32.
  void update(i64 i, float& m, float& v) const {
    constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
    const float lr = strict::to_single(optimizer.lr);
    const float weight_decay = strict::to_single(optimizer.weight_decay);
    const float gradient = gradient_at(call, gradients, i);
    const float decay = strict::mul(is_decoupled ? strict::mul(lr, weight_decay) : weight_decay, parameters.single(i));
    const float p = is_decoupled ? strict::sub(parameters.single(i), decay) : parameters.single(i);
    const float g = is_decoupled ? gradient : strict::add(gradient, decay);
    const float old = v;
    m = towards(m, g, optimizer.beta1);
    v = towards(old, strict::mul(g, g), optimizer.beta2);
    if (strict::is_finite(g) && !strict::is_finite(v)) {
      v = square_past_overflow(old, g, optimizer.beta2);
      if (strict::bits(v) == fp32_infinity) m = 0;
    }
    const float denominator =
        strict::add(strict::div(strict::sqrt(v), strict::sqrt(correction2)), strict::to_single(optimizer.eps));
    const float numerator = strict::mul(lr, strict::div(m, correction1));
    parameters.set(i, rounded_update(call, parameters, 1, i, strict::sub(p, strict::div(numerator, denominator))));
  }
};

template <class Optimizer>
status step_adam(const array& gradients, const array& parameters, const array& first, const array& second,
                 const Optimizer& optimizer, const options& opts) {
  reference_call call(opts);
  call.with(gradients, role::input).with(parameters, role::update).with(first, role::update).with(second, role::update);
  FEWBITS_TRY(call.check());
  FEWBITS_TRY(check_step(call, gradients, optimizer));
  const adam_formula<Optimizer> formula{call, gradients, parameters, optimizer};
  for (i64 i = 0; i < call.count; ++i) {
    float m = first.single(i);
    float v = second.single(i);
    formula.update(i, m, v);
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
