// The option that tells a search which columns of a weight matrix matter most.
#pragma once

#include "detail/traits/holding.hpp"
#include "detail/traits/option_bits.hpp"

namespace fewbits {
namespace detail {

template <class Weights>
struct column_weights {
  Weights weights;
};

template <class Weights>
inline constexpr unsigned option_bit<column_weights<Weights>> = option::weights;

}  // namespace detail

/// Weighs each element's squared error by its column's entry in `weights`: one finite fp32 number from 0 up for each
/// index along the last axis. The usual choice is the mean square of the layer's input. Only their ratios matter. It
/// views them, and keeps a container that is a temporary.
template <class Weights>
static FEWBITS_INLINE auto importance(Weights&& weights) {
  constexpr bool are_floats = std::is_same_v<detail::element_t<Weights>, float>;
  static_assert(are_floats, "fewbits: importance is a tensor of fp32");
  if constexpr (are_floats) {
    return detail::column_weights<detail::held_t<Weights>>{detail::hold<Weights>(weights)};
  } else {
    return detail::column_weights<view<float>>{};  // Valid, so that no second message follows.
  }
}

}  // namespace fewbits
