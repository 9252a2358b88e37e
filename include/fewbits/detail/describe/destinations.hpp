// Two kinds of scheme need something done before and after their qparams are chosen. The reference shares this.
#pragma once

#include "schemes.hpp"
#include "signatures.hpp"

namespace fewbits::detail {
namespace {

/// A temporary `per_tensor` is chosen into its variables or its tensors, since its own members die with the call.
class temporary_destination {
 public:
  FEWBITS_INLINE explicit temporary_destination(per_tensor& scheme) : scheme_(scheme), zero_point_(scheme.zero_point) {
    per_tensor_access::view_variables(scheme);
  }

  /// Before choosing: the scale must have somewhere to go.
  FEWBITS_INLINE status check() const {
    const scalar_slot& scale = per_tensor_access::scale(scheme_);
    const bool is_lost = scale.bits == 0 || scale.is_copied || per_tensor_access::zero_point(scheme_).is_copied;
    return is_lost ? errc::temporary_scheme : errc::ok;
  }

  /// After choosing: a zero point that went to the scheme's own member would be lost.
  FEWBITS_INLINE status finish(status outcome) const {
    return outcome.ok() && scheme_.zero_point != zero_point_ ? errc::missing_zero_points : outcome;
  }

 private:
  const per_tensor& scheme_;
  i64 zero_point_;
};

/// For the tensor scale at `place`, which is about to be chosen with the `scheme`.
inline status check_tensor_scale(byte* place, const checked_call& call, const checked_scheme& scheme) {
  layout element;
  make_dense(element, place, 0, 32, 1);
  return overlaps(element, scheme.scales) ? errc::overlap : check_apart(call, element, /*is_written=*/true);
}

/// Writes NVFP4's tensor scale, under which the block scales are then chosen.
class written_tensor_scale {
 public:
  written_tensor_scale(byte* place, float scale) : place_(place), before_(read_as<u32>(place)) {
    copy_bytes(place, &scale, 4);
  }

  /// After choosing: a failure puts back what was there.
  status finish(status outcome) const {
    if (!outcome.ok()) copy_bytes(place_, &before_, 4);
    return outcome;
  }

 private:
  byte* place_;
  u32 before_;
};

}  // namespace
}  // namespace fewbits::detail
