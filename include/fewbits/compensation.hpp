// Error-compensated rounding of a matrix of weights: GPTQ (Frantar et al. 2022) in the form of LDLQ (Chee et al. 2023).
// fewbits.hpp leaves this out, so that other programs do not compile it.
#pragma once

#include "detail/plan/compensation.hpp"

namespace fewbits {

/// `quantize` for a matrix `in` of fp32, bf16 or f16 with K columns, in which later columns make up for the errors of
/// earlier ones. Step j rounds column `order[j]` of each row:
///
///     q[j] = round(w[j] + (sum over i < j of (w[i] - q[i]) * factor[i][j]) / factor[j][j])
///
/// `w` is the input, `round` is `quantize` under the element's own qparams, and `q` is its dequantized result. This
/// lowers `tr(E H E^T)` for the errors E, if `H[order][:, order]` is `factor` times its transpose.
///
/// `factor` is K x K fp32, and only its upper triangle is read. `order` is K int32. `workspace` is contiguous uint8, of
/// at least `compensation_workspace_size(K)`; the call uses as many threads as it has room for. A row's codes depend on
/// no other row. It does not work in place.
///
/// After the qparams, the first of these faults is reported with its position: `errc::non_finite` for a weight,
/// `errc::invalid_factor`, and `errc::out_of_range` for a weight whose corrected value or error overflows fp32.
///
/// Options: `arithmetic`, `qrange`, `allow_zero_scales`, `isa`, `parallel`.
template <class In, class Out, class Scheme, class Factor, class Order, class Workspace, class... Options>
static FEWBITS_INLINE status quantize_compensated(In&& in, Out&& out, const Scheme& scheme, Factor&& factor,
                                                  Order&& order, Workspace&& workspace, const Options&... options) {
  using namespace detail;
  if constexpr (accepts_compensated_codes<In, Out, Scheme, Factor, Order, Workspace, option::execution, Options...>()) {
    return perform_general<plan_compensated_codes<element_t<In>, element_t<Out>, Scheme>>(
        {input_operand(in), output_operand(out)}, gather_options(options...), scheme,
        sweep_arguments{describe(factor), describe(order), describe(workspace)});
  } else {
    return {};
  }
}

/// The same for ggml's blocks. They get the scales that `encode` gives them, with its faults, and then compensated
/// codes. `importance` is in the order of the columns, not of the steps.
///
/// Options: `importance`, `isa`, `parallel`.
template <class In, class Blocks, class Factor, class Order, class Workspace, class... Options>
static FEWBITS_INLINE status encode_compensated(In&& in, Blocks&& blocks, Factor&& factor, Order&& order,
                                                Workspace&& workspace, const Options&... options) {
  using namespace detail;
  if constexpr (accepts_compensated_blocks<In, Blocks, Factor, Order, Workspace, option::execution, Options...>()) {
    return perform_general<plan_compensated_blocks<element_t<In>, block_format<element_t<Blocks>>,
                                                   has_option<option::weights, Options...>>>(
        {input_operand(in)}, gather_options(options...), describe(blocks), importance_among(options...),
        sweep_arguments{describe(factor), describe(order), describe(workspace)});
  } else {
    return {};
  }
}

}  // namespace fewbits
