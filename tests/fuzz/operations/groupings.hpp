// Groupings chosen by the fuzzer, each with the number of scales that it needs, and the schemes made from them.
#pragma once

#include <fewbits/limits.hpp>
#include <fewbits/schemes.hpp>

#include "trial.hpp"

namespace fuzz {

/// An axis of the call's shape, counted from either end; rarely one outside it.
inline std::int64_t pick_axis(trial& t) {
  const int rank = static_cast<int>(t.shape.size());
  return rank == 0 || t.rarely() ? t.around_zero(9) : t.pick(2 * rank) - rank;
}

/// A block's length; rarely one under 1, or a huge one.
inline std::int64_t pick_block_size(trial& t) {
  if (t.rarely()) return static_cast<std::int64_t>(t.word());
  return t.pick(2) == 0 ? 1 << t.pick(8) : 1 + t.pick(70);
}

/// The shape with one dimension counted in blocks. An invalid axis or size changes nothing.
inline fb::dims in_blocks(fb::dims shape, std::int64_t axis, std::int64_t size) {
  const auto rank = static_cast<std::int64_t>(shape.size());
  if (axis < -rank || axis >= rank || size < 1) return shape;
  std::int64_t& length = shape[(axis + rank) % rank];
  length = length / size + (length % size != 0 ? 1 : 0);
  return shape;
}

inline std::int64_t count_of(const fb::dims& shape) { return static_cast<std::int64_t>(shape.product()); }

/// Returns `use(grouping, number of groups)` for any grouping.
template <class Use>
fb::status with_any_grouping(trial& t, Use use) {
  const auto rank = static_cast<std::int64_t>(t.shape.size());
  const std::int64_t axis = pick_axis(t);
  const std::int64_t size = pick_block_size(t);
  switch (t.pick(5)) {
    case 0: return use(fb::by_tensor{}, 1);
    case 1: return use(fb::by_channel{axis}, axis >= -rank && axis < rank ? t.shape[(axis + rank) % rank] : 1);
    case 2: {
      fb::dims tokens = t.shape;
      if (rank > 0) tokens[rank - 1] = 1;
      return use(fb::by_token{}, count_of(tokens));
    }
    case 3: return use(fb::by_block{axis, size}, count_of(in_blocks(t.shape, axis, size)));
    default: {
      const std::int64_t rows = pick_block_size(t);
      return use(fb::by_tile{rows, size}, count_of(in_blocks(in_blocks(t.shape, -1, size), -2, rows)));
    }
  }
}

template <class Code>
fb::qrange pick_range(trial& t) {
  fb::qrange range{static_cast<std::int64_t>(fb::limits<Code>::lowest),
                   static_cast<std::int64_t>(fb::limits<Code>::max)};
  if (t.pick(4) == 3) range = {range.qmin + t.pick(16) - 1, range.qmax - t.pick(16) + 1};
  return range;
}

template <class Grouping, class... Arrays>
auto scheme_of([[maybe_unused]] Grouping by, Arrays... arrays) {
  if constexpr (std::is_same_v<Grouping, fb::by_tensor>) return fb::per_tensor(arrays...);
  if constexpr (std::is_same_v<Grouping, fb::by_channel>) return fb::per_channel(arrays..., by.axis);
  if constexpr (std::is_same_v<Grouping, fb::by_token>) return fb::per_token(arrays...);
  if constexpr (std::is_same_v<Grouping, fb::by_block>) return fb::per_block(arrays..., by.axis, by.size);
  if constexpr (std::is_same_v<Grouping, fb::by_tile>) return fb::per_tile(arrays..., by.rows, by.columns);
}

/// Returns `use(scheme)` for a scheme of any grouping. Const types make its arrays inputs; a void `ZeroPoint` leaves
/// that array out.
template <class Scale, class ZeroPoint, class Use>
fb::status with_any_scheme(trial& t, Use use) {
  return with_any_grouping(t, [&](auto by, std::int64_t count) {
    const fb::view<Scale> scales = t.array<Scale>(count);
    if constexpr (std::is_void_v<ZeroPoint>) {
      auto scheme = scheme_of(by, scales);
      return use(scheme);
    } else {
      auto scheme = scheme_of(by, scales, t.array<ZeroPoint>(count));
      return use(scheme);
    }
  });
}

}  // namespace fuzz
