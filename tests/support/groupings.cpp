#include "groupings.hpp"

namespace {

std::int64_t groups_along(std::int64_t length, std::int64_t size) { return (length + size - 1) / size; }

std::int64_t product_without(fb::dims shape, std::int64_t axis) {
  shape[axis] = 1;
  return static_cast<std::int64_t>(shape.product());
}

std::int64_t pick_size(trial& t) { return t.pick<std::int64_t>({1, 2, 3, 4, 5, 9, 16, 16, 32, 32, 49, 64, 128, 1000}); }

}  // namespace

grouping blocks_of(trial& t, const fb::dims& shape, std::int64_t size) {
  const auto rank = static_cast<std::int64_t>(shape.size());
  const std::int64_t axis = t.one_in(2) ? rank - 1 : t.below(rank);
  return {grouping::block, t.one_in(2) ? axis : axis - rank, size, 1,
          product_without(shape, axis) * groups_along(shape[axis], size)};
}

grouping pick_grouping(trial& t, const fb::dims& shape) {
  const auto rank = static_cast<std::int64_t>(shape.size());
  const std::int64_t kind = t.below(6);
  if (kind < 2) {
    const std::int64_t axis = t.below(rank);
    return {grouping::channel, t.one_in(2) ? axis : axis - rank, 1, 1, shape[axis]};
  }
  if (kind == 2) return {grouping::token, 0, 1, 1, product_without(shape, rank - 1)};
  if (kind > 3 || rank < 2) return blocks_of(t, shape, pick_size(t));
  const std::int64_t rows = pick_size(t);
  const std::int64_t columns = pick_size(t);
  fb::dims counts = shape;
  counts[rank - 2] = groups_along(shape[rank - 2], rows);
  counts[rank - 1] = groups_along(shape[rank - 1], columns);
  return {grouping::tile, 0, rows, columns, static_cast<std::int64_t>(counts.product())};
}
