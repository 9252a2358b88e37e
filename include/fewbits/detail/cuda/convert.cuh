// The op of `convert`, `narrow` and `widen`.
#pragma once

#include "draws.cuh"
#include "launch.cuh"

namespace fewbits::detail::gpu {
namespace {

/// `HasRule` says whether the call may saturate, or report overflow or non-finite values.
template <class In, class Out, class Draws, bool HasRule>
struct conversion_op {
  static constexpr int in_bits = format<In>::bits;
  static constexpr int out_bits = format<Out>::bits;

  device_layout in;
  device_layout out;
  Draws draws;
  overflow on_overflow;
  bool reports_non_finite;
  bool writes;

  FEWBITS_DEVICE field_for<out_bits> one(field_for<in_bits> x, int draw, errc& cause) const {
    const bool saturates = HasRule && on_overflow == overflow::saturate;
    const bool reports_overflow = HasRule && on_overflow == overflow::error;
    if constexpr (format<In>::is_float) {
      using word = word_between<In, Out>;
      constexpr element_type to = type_of<Out>;
      const word wide = word_from<word, In>(x);
      if (reports_overflow && is_too_large(wide, to, draw)) cause = errc::out_of_range;
      if (HasRule && reports_non_finite && (~wide & word_format<word>::infinity) == 0) cause = errc::non_finite;
      return static_cast<field_for<out_bits>>(converted<In, Out>(x, draw, saturates));
    } else if constexpr (out_bits == 64) {
      return static_cast<u64>(static_cast<In>(x));
    } else {
      const In nearest = clamped(static_cast<In>(x), In{format<Out>::lowest}, In{format<Out>::highest});
      if (reports_overflow && nearest != static_cast<In>(x)) cause = errc::out_of_range;
      return saturates ? static_cast<u32>(nearest) : static_cast<u32>(x);
    }
  }

  template <int Count, bool IsContiguous>
  FEWBITS_DEVICE bool process(i64 position, u64& fault) const {
    u64 from = 0, to = 0, index = 0;
    if (!locate<Count, IsContiguous>(in, position, from) || !locate<Count, IsContiguous>(out, position, to) ||
        !draws.template find<Count, IsContiguous>(position, index))
      return false;
    const fields<in_bits, Count> x = load<in_bits, Count, IsContiguous>(in, from);
    const small_array<int, Count> element_draws = draws.template at<Count, IsContiguous>(index);
    fields<out_bits, Count> y{};
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      errc cause = errc::ok;
      y.at[k] = one(x.at[k], element_draws.at[k], cause);
      if (FEWBITS_RARELY(cause != errc::ok)) note_fault(fault, cause, position + k);
    }
    if (!HasRule || writes) store<out_bits, Count, IsContiguous>(out, to, y);
    return true;
  }
};

}  // namespace
}  // namespace fewbits::detail::gpu
