// The training updates, by dtype.
#pragma once

#include "../update.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

inline staging_cast updating(isa target, dtype type, bool draws) {
  return {to_fp32(target, type), storing_values(target, type, draws).store, {}};
}

using trained_moments = types<float, bf16>;

/// For bf16 gradients and parameters that are rounded stochastically. Other steps go through staging casts.
inline adam_kernel* own_adam([[maybe_unused]] isa target, const any_view* const (&tensors)[4],
                             [[maybe_unused]] bool draws) {
  if constexpr (is_compiled(dtype::bf16)) {
    const dtype moment = tensors[2]->type();
    if (tensors[0]->type() != dtype::bf16 || tensors[1]->type() != dtype::bf16 || tensors[3]->type() != moment ||
        !draws)
      return nullptr;
    return FEWBITS_PICK(adam_kernel*, T, moment, trained_moments,
                        FEWBITS_VECTOR_KERNEL(target, adam<bf16, bf16, T, T, any_draws>));
  } else {
    return nullptr;
  }
}

/// The tensors are the gradients, the parameters and the two moments.
template <class Optimizer>
status adam_by(const any_view* const (&tensors)[4], const Optimizer& optimizer, options& opts) {
  FEWBITS_TRY(check_input(*tensors[0], holds_up_to_fp32(*tensors[0]), argument::gradients));
  for (int k = 1; k < 4; ++k)
    FEWBITS_TRY(
        check_output(*tensors[k], holds_up_to_fp32(*tensors[k]), k == 1 ? argument::parameters : argument::moments));
  FEWBITS_TRY(check_any_options(opts, adam_options(row_for(*tensors[1]), row_for(*tensors[2]), row_for(*tensors[3])),
                                option::step_number));
  const isa target = opts.target;
  const bool draws = has(opts, option::random);
  any_call call{4, {}, {}};
  for (int k = 0; k < 4; ++k) call.operands[k] = any_operand(*tensors[k], k == 0 ? role::input : role::update);
  adam_kernel* kernel = own_adam(target, tensors, draws);
  factor_kernel* check = FEWBITS_KERNEL(target, check_gradients<bf16>);
  if (kernel == nullptr) {
    kernel = FEWBITS_KERNEL(target, adam<float, float, float, float, 0>);
    check = FEWBITS_KERNEL(target, check_gradients<float>);
    call.casts[0] = loading_values(target, tensors[0]->type());
    for (int k = 1; k < 4; ++k) call.casts[k] = updating(target, tensors[k]->type(), draws);
    if constexpr (is_compiled(dtype::f16)) {
      call.casts[2].rule.saturates = tensors[2]->type() == dtype::f16;
      if (tensors[3]->type() == dtype::f16)
        call.casts[3].store =
            draws ? FEWBITS_KERNEL(target, store_squares<any_draws>) : FEWBITS_KERNEL(target, store_squares<0>);
    }
  }
  any_general_path path(call);
  FEWBITS_TRY(path.start(opts));
  return draws ? plan_adam_by<option::stream | option::on_non_finite>(path, opts, optimizer, kernel, check)
               : plan_adam_by<option::on_non_finite>(path, opts, optimizer, kernel, check);
}

}  // namespace

status linked::add_scaled(const any_view& x, const any_view& y, double a, erased_options opts) {
  FEWBITS_TRY(check_input(x, holds_up_to_fp32(x)));
  FEWBITS_TRY(check_output(y, holds_up_to_fp32(y)));
  constexpr unsigned pair = option::random | option::step_number;
  const bool draws = has(opts, pair);
  FEWBITS_TRY(check_any_options(opts, summing_options(row_for(y)), draws ? pair : 0));
  factor_kernel* const kernel = FEWBITS_KERNEL(opts.target, add_scaled<float, float, 0>);
  const any_call call =
      call_on(x, y, role::update, loading_values(opts.target, x.type()), updating(opts.target, y.type(), draws));
  if (draws) return take_general_path(call, opts, add_scaled_planner<option::stream>{kernel, a});
  return take_general_path(call, opts, add_scaled_planner<to_nearest>{kernel, a});
}

status linked::adam_step(const any_view& gradients, const any_view& parameters, const any_view& first_moments,
                         const any_view& second_moments, const adam& optimizer, erased_options opts) {
  return adam_by({&gradients, &parameters, &first_moments, &second_moments}, optimizer, opts);
}

status linked::adam_step(const any_view& gradients, const any_view& parameters, const any_view& first_moments,
                         const any_view& second_moments, const adamw& optimizer, erased_options opts) {
  return adam_by({&gradients, &parameters, &first_moments, &second_moments}, optimizer, opts);
}

}  // namespace fewbits::detail
