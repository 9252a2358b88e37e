// Adam's moments in 8 bits each. docs/reference/numerics.md has the format.
#pragma once

#include "detail/traits/holding.hpp"

namespace fewbits {
namespace detail {

/// Blocks run along the last dimension, and start again in each row.
constexpr i64 moment_block = 256;
constexpr i64 scales_per_block = 3;

template <class First, class Second, class Scales>
struct held_moments {
  First first;
  Second second;
  Scales scales;
};

template <class T>
inline constexpr bool is_held_moments = false;
template <class First, class Second, class Scales>
inline constexpr bool is_held_moments<held_moments<First, Second, Scales>> = true;

/// Keeps the `adam_step` of four tensors out of a call with `quantized_moments`.
template <class Argument>
using unless_moments = std::enable_if_t<!is_held_moments<bare_t<Argument>>, int>;

}  // namespace detail

/// Both moments of a parameter of shape `[..., n]`: int8 and uint8 codes of that shape, and fp32 scales of shape
/// `[..., ceil(n / 256), 3]`, or flat. All zeros is the state before the first step. It holds its tensors as a scheme
/// does: a named container must outlive it.
template <class First, class Second, class Scales>
static FEWBITS_INLINE auto quantized_moments(First&& first_codes, Second&& second_codes, Scales&& scales) {
  using namespace detail;
  constexpr bool typed = std::is_same_v<element_t<First>, std::int8_t> &&
                         std::is_same_v<element_t<Second>, std::uint8_t> && std::is_same_v<element_t<Scales>, float>;
  static_assert(typed, "fewbits: quantized_moments takes tensors of int8, uint8 and fp32, in that order");
  if constexpr (typed) {
    return held_moments<held_t<First>, held_t<Second>, held_t<Scales>>{
        hold<First>(first_codes), hold<Second>(second_codes), hold<Scales>(scales)};
  } else {
    return held_moments<view<std::int8_t>, view<std::uint8_t>, view<float>>{};
  }
}

/// How many floats the scales of `quantized_moments` have, for a parameter of a valid `shape`.
static constexpr std::size_t moment_scale_count(const dims& shape) {
  constexpr auto block = static_cast<std::uint64_t>(detail::moment_block);
  std::uint64_t count = detail::scales_per_block;
  for (std::size_t d = 0; d < shape.size() && d < max_rank; ++d) {
    const auto length = static_cast<std::uint64_t>(shape[d]);
    count *= d + 1 < shape.size() ? length : (length + block - 1) / block;
  }
  return static_cast<std::size_t>(count);
}

}  // namespace fewbits
