// The vocabulary of weights.hpp: other ways for codes to stand for values, and recipes that look at every element.
#pragma once

#include "importance.hpp"
#include "isa.hpp"
#include "options.hpp"
#include "schemes.hpp"

namespace fewbits {
namespace detail {

template <mapping Mapping, class Tensor>
static FEWBITS_INLINE auto map_by_floats(Tensor& source) {
  constexpr bool are_floats = is_value_type<element_t<Tensor>>;
  static_assert(are_floats, "fewbits: float zero points and offsets are a tensor of fp64, fp32, bf16 or f16");
  if constexpr (are_floats) {
    return mapped<Mapping, held_t<Tensor>>{hold<Tensor>(source)};
  } else {
    return no_zero_points{};  // Valid, so that no second message follows.
  }
}

struct book_levels {
  float levels[16];  // the last of `count` is repeated
  int count;         // which may be invalid
};

}  // namespace detail

// The next four stand in the zero points' place in a scheme, as in `per_block(scales, offsets(lows), 1, 32)`.

/// A float for each group, of the scales' type: a value is `(code - zero_point) * scale`. It serves integer codes of up
/// to 16 bits, and a chosen range need not hold 0. As a scheme does, it keeps a container that is a temporary.
template <class ZeroPoints>
static FEWBITS_INLINE auto float_zero_points(ZeroPoints&& zero_points) {
  return detail::map_by_floats<detail::mapping::float_zero, ZeroPoints>(zero_points);
}

/// The same, but a value is `code * scale + offset`.
template <class Offsets>
static FEWBITS_INLINE auto offsets(Offsets&& values) {
  return detail::map_by_floats<detail::mapping::offset, Offsets>(values);
}

/// A copy of 2 to 16 finite fp32 `levels` that rise, from a container: a value is `levels[code] * scale`, and the
/// nearest level wins. Codes are `uint2x4`, `uint4x2` or uint8, and one past the last level stands for the last. Scales
/// may be 0. The levels are checked by the operation that receives them.
template <class Levels>
static FEWBITS_INLINE auto code_book(const Levels& levels) {
  constexpr bool are_floats = std::is_same_v<detail::element_t<const Levels>, float> && !detail::is_view<Levels>;
  static_assert(are_floats, "fewbits: a code book is a container of fp32");
  detail::mapped<detail::mapping::book, detail::book_levels> book{};
  if constexpr (are_floats) {
    const auto count = static_cast<std::size_t>(levels.size());
    book.held.count = count > 16 ? 0 : static_cast<int>(count);
    for (std::size_t k = 0; k < 16 && book.held.count != 0; ++k)
      std::memcpy(book.held.levels + k, levels.data() + (k < count ? k : count - 1), sizeof(float));
  }
  return book;
}

/// The code book of QLoRA's NormalFloat4, as bitsandbytes has it. That library takes blocks of 64 from the flat tensor
/// with fp32 scales, and packs its codes as `packing::high_first`.
constexpr detail::mapped<detail::mapping::book, detail::book_levels> nf4{
    {{-1.0F, -0.6961928009986877F, -0.5250730514526367F, -0.39491748809814453F, -0.28444138169288635F,
      -0.18477343022823334F, -0.09105003625154495F, 0.0F, 0.07958029955625534F, 0.16093020141124725F,
      0.24611230194568634F, 0.33791524171829224F, 0.44070982933044434F, 0.5626170039176941F, 0.7229568362236023F, 1.0F},
     16}};

/// A scheme for any grouping, such as `by_tensor{}`, which `per_tensor` cannot join with the four above.
template <class Grouping, class Scales, class ZeroPoints = detail::no_zero_points>
static FEWBITS_INLINE auto per_group(Grouping by, Scales&& scales, ZeroPoints&& zero_points = {}) {
  return detail::make_scheme(by, static_cast<Scales&&>(scales), static_cast<ZeroPoints&&>(zero_points));
}

struct signed_peak_t {};

/// A recipe for integer codes of up to 16 bits: a group's first element of largest magnitude gets the lowest code, so
/// that the longer side of the range holds it. About half of the scales are then negative.
constexpr signed_peak_t signed_peak{};

struct search_scales_t {};

/// A recipe that tries up to 48 scales and zero points beside the usual ones, and keeps those with the least squared
/// error, weighted by `importance` if that is given. Scales stay positive, except with `signed_peak`.
constexpr search_scales_t search_scales{};

namespace detail {

template <>
inline constexpr unsigned option_bit<signed_peak_t> = option::by_peak;
template <>
inline constexpr unsigned option_bit<search_scales_t> = option::searched;

}  // namespace detail
}  // namespace fewbits
