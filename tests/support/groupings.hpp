// Random groupings, and the schemes over them.
#pragma once

#include <fewbits/schemes.hpp>

#include "trial.hpp"

struct grouping {
  enum { channel, token, block, tile } kind;
  std::int64_t axis;
  std::int64_t rows;     // a tile's rows, or a block's size
  std::int64_t columns;  // a tile's
  std::int64_t count;    // of groups
};

/// For a shape of rank 1 or more.
grouping pick_grouping(trial& t, const fb::dims& shape);

/// Blocks of `size` elements along a random axis.
grouping blocks_of(trial& t, const fb::dims& shape, std::int64_t size);

/// Calls `action` with the scheme over two arrays.
template <class Scales, class ZeroPoints, class Action>
void with_scheme(const grouping& by, const Scales& scales, const ZeroPoints& zero_points, Action action) {
  switch (by.kind) {
    case grouping::channel: return action(fb::per_channel(scales, zero_points, by.axis));
    case grouping::token: return action(fb::per_token(scales, zero_points));
    case grouping::block: return action(fb::per_block(scales, zero_points, by.axis, by.rows));
    case grouping::tile: return action(fb::per_tile(scales, zero_points, by.rows, by.columns));
  }
}

/// Zero points that both `Code` and `ZeroPoint` hold.
template <class Code, class ZeroPoint = std::int32_t>
content zero_points_for() {
  if constexpr (fb::detail::format<Code>::is_float) return {0, 0};
  return {static_cast<std::int64_t>(std::max(fb::limits<Code>::lowest, fb::limits<ZeroPoint>::lowest)),
          static_cast<std::int64_t>(std::min(fb::limits<Code>::max, fb::limits<ZeroPoint>::max))};
}

template <class Code>
fb::per_tensor pick_per_tensor(trial& t) {
  const content zero = zero_points_for<Code>();
  return {t.pick<double>({1, 0.5, 0.0625, 0.1, 0.0123, -0.25, 1e-4, 1e-9}),
          zero.lowest + t.below(zero.highest - zero.lowest + 1)};
}

/// Calls `action` with a random scheme for `Code`: per tensor or grouped.
template <class Code, class Scale = float, class ZeroPoint = std::int32_t, class Action>
void with_any_scheme(trial& t, const fb::dims& shape, Action action) {
  if (t.one_in(4)) return action(pick_per_tensor<Code>(t));
  const grouping by = pick_grouping(t, shape);
  const auto scales = t.input<Scale>(by.count, content::scales);
  with_scheme(by, scales, t.input<ZeroPoint>(by.count, zero_points_for<Code, ZeroPoint>()), action);
}

template <class Code>
fb::qrange pick_qrange(trial& t) {
  const content all = zero_points_for<Code>();
  return {all.lowest + t.below((all.highest - all.lowest) / 2), all.highest - t.below((all.highest - all.lowest) / 2)};
}

inline fb::arithmetic pick_arithmetic(trial& t) { return t.pick({fb::arithmetic::reciprocal, fb::arithmetic::divide}); }
