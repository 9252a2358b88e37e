// The training updates, by dtype.
#pragma once

#include "../moments.hpp"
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

/// The same with 8-bit moments.
inline quantized_adam_kernel* own_quantized_adam([[maybe_unused]] isa target, dtype gradient, dtype parameter) {
  if (gradient != parameter) return nullptr;
  return FEWBITS_PICK(quantized_adam_kernel*, T, parameter, types<bf16>,
                      FEWBITS_VECTOR_KERNEL(target, quantized_adam<T, T, any_draws>));
}

inline status check_trained(const any_view& gradients, const any_view& parameters) {
  FEWBITS_TRY(check_input(gradients, holds_up_to_fp32(gradients), argument::gradients));
  return check_output(parameters, holds_up_to_fp32(parameters), argument::parameters);
}

inline any_call step_on(const any_view* const (&tensors)[4]) {
  any_call call{4, {}, {}};
  for (int k = 0; k < 4; ++k) call.operands[k] = any_operand(*tensors[k], k == 0 ? role::input : role::update);
  return call;
}

/// The tensors are the gradients, the parameters and the two moments.
template <class Optimizer>
status adam_by(const any_view* const (&tensors)[4], const Optimizer& optimizer, options& opts) {
  FEWBITS_TRY(check_trained(*tensors[0], *tensors[1]));
  for (int k = 2; k < 4; ++k) FEWBITS_TRY(check_output(*tensors[k], holds_up_to_fp32(*tensors[k]), argument::moments));
  FEWBITS_TRY(check_any_options(opts, adam_options(row_for(*tensors[1]), row_for(*tensors[2]), row_for(*tensors[3])),
                                option::step_number));
  const isa target = opts.target;
  const bool draws = has(opts, option::random);
  any_call call = step_on(tensors);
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

/// No kernel depends on the types of 8-bit moments, so a small build need not list them.
inline status check_exactly(const any_view& source, dtype wanted, argument which, role use) {
  if (source.type() != wanted) return refuse(which, source.type());
  return use != role::input && source.is_read_only() ? errc::read_only : errc::ok;
}

inline status check_types(const any_moments& moments, role use) {
  FEWBITS_TRY(check_exactly(moments.first, dtype::int8, argument::moments, use));
  FEWBITS_TRY(check_exactly(moments.second, dtype::uint8, argument::moments, use));
  return check_exactly(moments.scales, dtype::fp32, argument::scales, use);
}

template <class Optimizer>
status adam_by(const any_view& gradients, const any_view& parameters, const any_moments& moments,
               const Optimizer& optimizer, options& opts) {
  FEWBITS_TRY(check_trained(gradients, parameters));
  FEWBITS_TRY(check_types(moments, role::update));
  FEWBITS_TRY(check_any_options(opts, quantized_adam_options, option::step_number | option::random));
  const isa target = opts.target;
  any_call call = step_on({&gradients, &parameters, &moments.first, &moments.second});
  quantized_adam_kernel* kernel = own_quantized_adam(target, gradients.type(), parameters.type());
  factor_kernel* check = FEWBITS_KERNEL(target, check_gradients<bf16>);
  if (kernel == nullptr) {
    kernel = FEWBITS_KERNEL(target, quantized_adam<float, float, any_draws>);
    check = FEWBITS_KERNEL(target, check_gradients<float>);
    call.casts[0] = loading_values(target, gradients.type());
    call.casts[1] = updating(target, parameters.type(), /*draws=*/true);
  }
  any_general_path path(call);
  FEWBITS_TRY(path.start(opts));
  return plan_quantized_adam_by<option::stream | option::on_non_finite>(path, opts, optimizer,
                                                                        describe_any(moments.scales), kernel, check);
}

/// `Plan` turns the first two tensors into the last two.
template <auto Plan>
status convert_moments(const any_view* const (&tensors)[4], const any_view& scales, options& opts) {
  FEWBITS_TRY(check_any_options(opts, /*allowed=*/0));
  any_call call{4, {}, {}};
  for (int k = 0; k < 4; ++k) call.operands[k] = any_operand(*tensors[k], k < 2 ? role::input : role::output);
  any_general_path path(call);
  FEWBITS_TRY(path.start(opts));
  return Plan(path, opts, describe_any(scales));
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

status linked::adam_step(const any_view& gradients, const any_view& parameters, const any_moments& moments,
                         const adam& optimizer, erased_options opts) {
  return adam_by(gradients, parameters, moments, optimizer, opts);
}

status linked::adam_step(const any_view& gradients, const any_view& parameters, const any_moments& moments,
                         const adamw& optimizer, erased_options opts) {
  return adam_by(gradients, parameters, moments, optimizer, opts);
}

status linked::quantize_moments(const any_view& first, const any_view& second, const any_moments& moments,
                                erased_options opts) {
  FEWBITS_TRY(check_exactly(first, dtype::fp32, argument::input, role::input));
  FEWBITS_TRY(check_exactly(second, dtype::fp32, argument::input, role::input));
  FEWBITS_TRY(check_types(moments, role::output));
  return convert_moments<plan_quantize_moments>({&first, &second, &moments.first, &moments.second}, moments.scales,
                                                opts);
}

status linked::dequantize_moments(const any_moments& moments, const any_view& first, const any_view& second,
                                  erased_options opts) {
  FEWBITS_TRY(check_types(moments, role::input));
  FEWBITS_TRY(check_exactly(first, dtype::fp32, argument::output, role::output));
  FEWBITS_TRY(check_exactly(second, dtype::fp32, argument::output, role::output));
  return convert_moments<plan_dequantize_moments>({&moments.first, &moments.second, &first, &second}, moments.scales,
                                                  opts);
}

}  // namespace fewbits::detail
