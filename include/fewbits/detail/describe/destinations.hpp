// Sees to it that what a call chooses reaches the caller. The library and its reference share this.
#pragma once

#include "schemes.hpp"
#include "signatures.hpp"

namespace fewbits::detail {
namespace {

/// A temporary `per_tensor` is chosen into its variables or its tensors, since its own members die with the call.
template <class Choose>
FEWBITS_INLINE status choose_through_temporary(per_tensor& scheme, const Choose& choose) {
  per_tensor_access::view_variables(scheme);
  const scalar_slot& scale = per_tensor_access::scale(scheme);
  if (scale.bits == 0 || scale.is_copied || per_tensor_access::zero_point(scheme).is_copied)
    return errc::temporary_scheme;
  const i64 given = scheme.zero_point;
  FEWBITS_TRY(choose());
  return scheme.zero_point == given ? errc::ok : errc::missing_zero_points;
}

/// For the tensor scale at `place`, which is about to be chosen with the `scheme`.
inline status check_tensor_scale(byte* place, const checked_call& call, const checked_scheme& scheme) {
  layout element;
  make_dense(element, place, 0, 32, 1);
  return overlaps(element, scheme.scales) ? errc::overlap : check_apart(call, element, true);
}

/// Has `find(place, scale)` give NVFP4's tensor scale, and chooses the rest under it. A failure restores `place`.
template <class Find, class Choose>
status choose_with_tensor_scale(byte* place, const Find& find, const Choose& choose) {
  if (place == nullptr) return errc::scale_count;
  const u32 before = read_as<u32>(place);
  float scale = 1;
  FEWBITS_TRY(find(place, scale));
  copy_bytes(place, &scale, 4);
  const status outcome = choose();
  if (!outcome.ok()) copy_bytes(place, &before, 4);
  return outcome;
}

/// Calls `choose()`. `Scheme` is a reference unless the argument is a temporary.
template <class Scheme, class Find, class Choose>
FEWBITS_INLINE status choose_into([[maybe_unused]] Scheme& scheme, [[maybe_unused]] const Find& find_tensor_scale,
                                  const Choose& choose) {
  if constexpr (std::is_same_v<Scheme, per_tensor>) {
    return choose_through_temporary(scheme, choose);
  } else if constexpr (is_tensor<tensor_scale_of<Scheme>>) {
    return choose_with_tensor_scale(only_float_of(scheme.tensor_scale), find_tensor_scale, choose);
  } else {
    return choose();
  }
}

}  // namespace
}  // namespace fewbits::detail
