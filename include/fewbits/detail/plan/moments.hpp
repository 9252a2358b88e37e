// Plans the calls on 8-bit moments. The codes are two of a call's four tensors, and the scales come beside them.
#pragma once

#include "../run/moments.hpp"
#include "update.hpp"

namespace fewbits::detail {
namespace {

/// The codes are the call's tensors `codes` and `codes + 1`.
inline status plan_moments(const general_path& path, const options& opts, int codes, const tensor& scales,
                           moments_plan& plan) {
  plan.first_codes = path.layouts[codes];
  plan.second_codes = path.layouts[codes + 1];
  return check_moments(scales, /*is_written=*/path.operands[codes].use != role::input, path, opts, plan);
}

inline status plan_quantize_moments(general_path& path, const options& opts, const tensor& scales) {
  moments_plan plan;
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/2, scales, plan));
  return run_quantize_moments(path, plan, FEWBITS_KERNEL(opts.target, encode_moments));
}

inline status plan_dequantize_moments(general_path& path, const options& opts, const tensor& scales) {
  moments_plan plan;
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/0, scales, plan));
  return run_dequantize_moments(path, plan, FEWBITS_KERNEL(opts.target, decode_moments));
}

template <unsigned OptionMask, class Optimizer>
FEWBITS_INLINE status plan_quantized_adam_by(general_path& path, const options& opts, const Optimizer& optimizer,
                                             const tensor& scales, quantized_adam_kernel* kernel,
                                             factor_kernel* check) {
  quantized_adam_plan plan;
  plan.kernel = kernel;
  plan.encode = FEWBITS_KERNEL(opts.target, encode_moments);
  FEWBITS_TRY(plan_moments(path, opts, /*codes=*/2, scales, plan.moments));
  FEWBITS_TRY(prepare_adam<OptionMask>(path, opts, optimizer, check, plan));
  return run_quantized_adam<draw_features<OptionMask>>(path, plan);
}

template <class Gradient, class Parameter, class Optimizer, unsigned OptionMask>
status plan_quantized_adam(general_path& path, const options& opts, const Optimizer& optimizer, const tensor& scales) {
  return plan_quantized_adam_by<OptionMask>(
      path, opts, optimizer, scales,
      FEWBITS_KERNEL(opts.target, quantized_adam<Gradient, Parameter, draw_features<OptionMask>>),
      gradient_check<Gradient, OptionMask>(opts.target));
}

}  // namespace
}  // namespace fewbits::detail
