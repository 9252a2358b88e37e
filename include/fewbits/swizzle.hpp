// Moving MX and NVFP4 scales to and from the order in which NVIDIA's Blackwell GPUs read them. fewbits.hpp leaves this
// out, so that other programs do not compile it.
#pragma once

#include "detail/plan/swizzle.hpp"

namespace fewbits {

/// Writes a matrix of 8-bit scales as tiles of 128 x 4, row by row, padded with zeros. In its tile, scale (r, c) is
/// byte `16 * (r % 32) + 4 * (r / 32) + c`. `in` has rank 2, or more for a stack of matrices that are padded one by
/// one. `out` is contiguous, of any shape, and has `swizzled_size` elements for each. It does not work in place.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static FEWBITS_INLINE status swizzle_scales(In&& in, Out&& out, const Options&... options) {
  using namespace detail;
  if constexpr (accepts_swizzle<In, Out, option::execution, Options...>()) {
    return perform_general<plan_swizzle</*ToTiles=*/true>>({input_operand(in)}, gather_options(options...),
                                                           describe(out));
  } else {
    return {};
  }
}

/// The reverse of `swizzle_scales`, in which `out` has the shape. The padding is ignored.
///
/// Options: `isa`, `parallel`.
template <class In, class Out, class... Options>
static FEWBITS_INLINE status unswizzle_scales(In&& in, Out&& out, const Options&... options) {
  using namespace detail;
  if constexpr (accepts_swizzle<In, Out, option::execution, Options...>()) {
    return perform_general<plan_swizzle</*ToTiles=*/false>>({output_operand(out)}, gather_options(options...),
                                                            describe(in));
  } else {
    return {};
  }
}

}  // namespace fewbits
