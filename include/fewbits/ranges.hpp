// Measuring ranges apart from choosing, so that batches or shards calibrate to the parameters of the whole.
#pragma once

#include "detail/plan/ranges.hpp"

namespace fewbits {

/// Writes each group's `range`, which always includes zero. NaN and infinities are an error unless skipped. To
/// choose from the ranges of f16 or bf16 values, give `choose_qparams` the option `measured_from`.
///
/// Options: `accumulate` (widens the ranges already there, which an error leaves as they were), `non_finite`, `isa`,
/// `parallel`.
template <class In, class Out, class Grouping, class... Options>
static FEWBITS_INLINE status measure_ranges(In&& in, Out&& ranges, Grouping by, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template measure_ranges<In, Out, Grouping>()) {
    return perform_general<plan_measure_ranges<In, Out, Grouping, option_bits<Options...>>>(
        {input_operand(in)}, gather_options(options...), ranges, by);
  } else {
    return {};
  }
}

/// Widens each range of `into` to cover zero and its partner in `from`. All must be finite, and not reversed.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static FEWBITS_INLINE status merge_ranges(In&& from, Out&& into, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template merge_ranges<In, Out>()) {
    return perform_general<plan_merge_ranges>({input_operand(from), output_operand(into, /*is_read_too=*/true)},
                                              gather_options(options...));
  } else {
    return {};
  }
}

/// Sets `scale` to NVFP4's tensor scale: the largest magnitude over 2688, at least 2^-120, and 1 if all are zero.
///
/// Options: `non_finite`, `isa`, `parallel`.
template <class In, class... Options>
static FEWBITS_INLINE status nvfp4_tensor_scale(In&& in, float& scale, const Options&... options) {
  using namespace detail;
  if constexpr (accepts<Options...>::template values<In, option::on_non_finite>()) {
    return perform_general<plan_tensor_scale<In, option_bits<Options...>>>({input_operand(in)},
                                                                           gather_options(options...), scale);
  } else {
    return {};
  }
}

}  // namespace fewbits
