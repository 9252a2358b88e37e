// Checks the numbers that updates take.
#pragma once

#include "../../optimizers.hpp"
#include "../element/functions.hpp"
#include "options.hpp"

namespace fewbits::detail {
namespace {

inline status check_factor(double given) {
  return strict::is_finite(strict::to_single(given)) ? errc::ok : errc::invalid_hyperparameter;
}

template <class Optimizer>
status check_adam(const Optimizer& given, const options& opts) {
  // It would read as skipping the step, which only the caller can do for a whole model.
  if (opts.on_non_finite == non_finite::skip) return errc::invalid_option;
  if (opts.factor != nullptr) FEWBITS_TRY(check_factor(opts.factor->value));
  const double numbers[] = {given.lr, given.beta1, given.beta2, given.eps, given.weight_decay};
  for (const double number : numbers) {
    if (!check_factor(number).ok() || strict::is_less(number, 0.0)) return errc::invalid_hyperparameter;
  }
  const auto is_under_one = [](double beta) {
    return strict::is_less(strict::to_double(strict::to_single(beta)), 1.0);
  };
  if (!is_under_one(given.beta1) || !is_under_one(given.beta2)) return errc::invalid_hyperparameter;
  const u64 step_number = opts.step_number->number;
  return step_number == 0 || step_number > INT64_MAX ? errc::invalid_step : errc::ok;
}

}  // namespace
}  // namespace fewbits::detail
