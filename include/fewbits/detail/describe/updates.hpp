// Checks the numbers that updates take, and works out one step's constants.
#pragma once

#include "../../optimizers.hpp"
#include "../element/functions.hpp"
#include "randomness.hpp"

namespace fewbits::detail {
namespace {

/// Each rounded output of a step adds its own number to the step's stream.
enum noise_slot : u64 { sum_slot, parameter_slot, first_moment_slot, second_moment_slot };

inline status check_factor(double given, float& factor) {
  factor = strict::to_single(given);
  return strict::is_finite(factor) ? errc::ok : errc::invalid_hyperparameter;
}

template <class Optimizer>
status check_adam(const Optimizer& given, u64 step_number, adam_constants& constants) {
  constexpr bool is_decoupled = std::is_same_v<Optimizer, adamw>;
  const double numbers[] = {given.lr, given.beta1, given.beta2, given.eps, given.weight_decay};
  for (const double number : numbers) {
    if (!strict::is_finite(strict::to_single(number)) || strict::is_less(number, 0.0))
      return errc::invalid_hyperparameter;
  }
  const float rate = strict::to_single(given.lr);
  const float decay = strict::to_single(given.weight_decay);
  const double beta1 = strict::to_double(strict::to_single(given.beta1));
  const double beta2 = strict::to_double(strict::to_single(given.beta2));
  if (!strict::is_less(beta1, 1.0) || !strict::is_less(beta2, 1.0)) return errc::invalid_hyperparameter;
  if (step_number == 0 || step_number > INT64_MAX) return errc::invalid_step;
  const auto weight = [](double beta) { return strict::bits(strict::to_single(strict::sub(1.0, beta))); };
  const auto correction = [&](double beta) {
    return strict::sub(1.0F, strict::to_single(strict::power(beta, step_number)));
  };
  constants = {strict::bits(rate),
               strict::bits(is_decoupled ? strict::mul(rate, decay) : decay),
               weight(given.beta1),
               weight(given.beta2),
               strict::bits(correction(beta1)),
               strict::bits(strict::sqrt(correction(beta2))),
               strict::bits(strict::to_single(given.eps)),
               is_decoupled};
  return {};
}

}  // namespace
}  // namespace fewbits::detail
