// 64-bit tensors to 32 bits and back, for back ends that have no 64-bit types.
#pragma once

#include "detail/describe/signatures.hpp"
#include "detail/run/stages.hpp"

namespace fewbits {

/// int64 to int32, uint64 to uint32, or fp64 to fp32 (to nearest). A value that does not fit gives
/// `errc::out_of_range` with the first index, and leaves `in` intact; NaN, infinity and underflow are not errors. It
/// works in place if `out` is contiguous and starts at `in`'s address.
///
/// Options: `overflow` (by default `error`), `isa`, `parallel`.
template <class In, class Out, class... Options>
static status narrow(In&& in, Out&& out, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template narrow<In, Out>()) {
    detail::options list = detail::gather_options(options...);
    if constexpr (!detail::has_option<detail::option::on_overflow, Options...>) list.on_overflow = overflow::error;
    if constexpr (detail::row_of<In>::is_float) {
      return detail::run_conversion<false>(in, out, list,
                                           FEWBITS_KERNEL(list.set, convert<double, float, false, true>));
    } else {
      return detail::run_conversion<false>(in, out, list,
                                           FEWBITS_KERNEL(list.set, narrow<detail::row_of<In>::is_signed>));
    }
  } else {
    return {};
  }
}

/// int32 to int64, uint32 to uint64, or fp32 to fp64, exactly. It works in place if both are contiguous and start at
/// one address.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static status widen(In&& in, Out&& out, const Options&... options) {
  if constexpr (detail::accepts<Options...>::template widen<In, Out>()) {
    const detail::options list = detail::gather_options(options...);
    if constexpr (detail::row_of<In>::is_float) {
      return detail::run_conversion<false>(in, out, list,
                                           FEWBITS_KERNEL(list.set, convert<float, double, false, false>));
    } else {
      return detail::run_conversion<false>(in, out, list,
                                           FEWBITS_KERNEL(list.set, resize_integers<detail::element_t<Out>>));
    }
  } else {
    return {};
  }
}

}  // namespace fewbits
