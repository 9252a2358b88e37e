// Adam's step for one element, with the same arithmetic as kernels/update.inc. On a CPU, the caller must have set the
// default floating-point mode.
#pragma once

#include "patterns.hpp"

namespace fewbits::detail {
namespace {

/// What is the same for every element of a step. The numbers are fp32 patterns.
struct adam_constants {
  u32 gradient_factor;
  u32 learning_rate;
  u32 decay;             // times the learning rate if `is_decoupled`
  u32 weight1;           // 1 - beta1
  u32 weight2;           // 1 - beta2
  u32 correction1;       // 1 - beta1^step
  u32 root_correction2;  // sqrt(1 - beta2^step)
  u32 epsilon;
  bool is_decoupled;  // AdamW
};

struct adam_state {
  float parameter;
  float first;  // the moments
  float second;
};

/// PyTorch's `lerp`: one fused multiply-add, starting from whichever of `from` and `to` is nearer.
FEWBITS_ANYWHERE float interpolated(float from, float to, u32 weight) {
  const bool is_near = weight < power_of_two<-1>;
  const auto part = from_pattern<float>(weight);
  return strict::fma(is_near ? part : strict::sub(part, 1.0F), strict::sub(to, from), is_near ? from : to);
}

/// `gradient` is already multiplied by `gradient_factor`.
FEWBITS_ANYWHERE adam_state after_adam_step(adam_state old, float gradient, const adam_constants& c) {
  using strict::add, strict::div, strict::mul, strict::sub;
  const auto number = [](u32 pattern) FEWBITS_HOT { return from_pattern<float>(pattern); };
  const float decay = mul(number(c.decay), old.parameter);
  const float p = c.is_decoupled ? sub(old.parameter, decay) : old.parameter;
  const float g = c.is_decoupled ? gradient : add(gradient, decay);
  float m = interpolated(old.first, g, c.weight1);
  float v = interpolated(old.second, mul(g, g), c.weight2);
  if (FEWBITS_RARELY(!strict::is_finite(v) && strict::is_finite(g))) {
    // The square overflowed, or the moment was infinite already. PyTorch's order of operations may stay finite.
    const float weight = number(c.weight2);
    const float sum = add(mul(sub(1.0F, weight), old.second), mul(mul(weight, g), g));
    v = strict::bits(old.second) == fp32_infinity ? old.second : sum;
    if (strict::bits(v) == fp32_infinity) m = 0;
  }
  const float denominator = add(div(strict::sqrt(v), number(c.root_correction2)), number(c.epsilon));
  return {sub(p, div(mul(number(c.learning_rate), div(m, number(c.correction1))), denominator)), m, v};
}

}  // namespace
}  // namespace fewbits::detail
