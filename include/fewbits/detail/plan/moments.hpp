// Plans the calls on 8-bit moments. The codes are two of a call's four tensors, and the scales come beside them.
#pragma once

#include "../run/moments.hpp"
#include "update.hpp"

namespace fewbits::detail {
namespace {

/// The codes are the call's tensors `codes` and `codes + 1`.
inline status plan_moments(const general_path& path, const options& opts, int codes, const tensor& scales,
                           moments_plan& plan) {
  plan.decode = FEWBITS_KERNEL(opts.target, decode_moments);
  plan.encode = FEWBITS_KERNEL(opts.target, encode_moments);
  plan.first_codes = path.layouts[codes];
  plan.second_codes = path.layouts[codes + 1];
  return check_moments(scales, /*is_written=*/path.operands[codes].use != role::input, path, opts, plan);
}

inline status plan_quantize_moments(general_path& path, const options& opts, const tensor& scales) {
  moments_plan plan;
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/2, scales, plan));
  return run_quantize_moments(path, plan);
}

inline status plan_dequantize_moments(general_path& path, const options& opts, const tensor& scales) {
  moments_plan plan;
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/0, scales, plan));
  return run_dequantize_moments(path, plan);
}

/// The kernels are those of a step with fp32 moments.
template <unsigned OptionMask, class Optimizer>
FEWBITS_INLINE status plan_quantized_adam_by(general_path& path, const options& opts, const Optimizer& optimizer,
                                             const tensor& scales, adam_kernels kernels) {
  moments_plan plan;
  adam_plan step;
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/2, scales, plan));
  FEWBITS_TRY(prepare_adam<OptionMask>(path, opts, optimizer, kernels, step));
  return run_quantized_adam<draw_features<OptionMask>>(path, step, plan);
}

template <class Gradient, class Parameter, class Optimizer, unsigned OptionMask>
status plan_quantized_adam(general_path& path, const options& opts, const Optimizer& optimizer, const tensor& scales) {
  constexpr unsigned rounding = sizeof(Parameter) == 2 ? OptionMask : OptionMask & ~option::rounding;
  return plan_quantized_adam_by<OptionMask>(path, opts, optimizer, scales,
                                            adam_kernels_for<Gradient, Parameter, float, float, rounding>(opts.target));
}

}  // namespace
}  // namespace fewbits::detail
