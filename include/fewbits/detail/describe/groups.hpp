// Checks a grouping against a shape, and puts every kind of grouping in one form.
#pragma once

#include "../../schemes.hpp"
#include "call.hpp"

namespace fewbits::detail {

enum class grouping_kind { tensor, channel, token, block, tile };

struct grouping {
  grouping_kind kind;
  i64 axis;
  i64 rows;  // a block's size
  i64 columns;
};

static constexpr grouping describe_grouping(by_tensor /*by*/) { return {grouping_kind::tensor, 0, 1, 1}; }
static constexpr grouping describe_grouping(by_channel by) { return {grouping_kind::channel, by.axis, 1, 1}; }
static constexpr grouping describe_grouping(by_token /*by*/) { return {grouping_kind::token, 0, 1, 1}; }
static constexpr grouping describe_grouping(by_block by) { return {grouping_kind::block, by.axis, by.size, 1}; }
static constexpr grouping describe_grouping(by_tile by) { return {grouping_kind::tile, 0, by.rows, by.columns}; }

namespace {

/// Every grouping in one form: the tensor as planes of rows, cut into rectangles of `group_rows` x `group_length`. A
/// band is one row of rectangles, and its groups are consecutive in the arrays. Per token, [8, 768] is one row in 8
/// groups of 768; per channel on axis 1, it is 8 rows in one band of 768 groups of 8 x 1.
struct grid {
  i64 planes;
  i64 plane_rows;
  i64 row_length;
  i64 group_rows;
  i64 group_length;
  i64 plane_bands;
  i64 row_groups;
  i64 groups;
};

/// Groups of one length that follow each other.
FEWBITS_INLINE grid flat_grid(i64 groups, i64 length) {
  return {1, 1, groups * length, 1, greater<i64>(length, 1), 1, groups, groups};
}

FEWBITS_INLINE bool is_flat(const grid& groups) { return groups.planes * groups.plane_rows == 1; }

FEWBITS_NOINLINE inline grid make_grid(i64 planes, i64 rows, i64 length, i64 group_rows, i64 group_length) {
  group_rows = clamped<i64>(group_rows, 1, greater<i64>(rows, 1));
  group_length = clamped<i64>(group_length, 1, greater<i64>(length, 1));
  const i64 bands = group_rows == 1 ? rows : divide_up(rows, group_rows);
  const i64 row_groups = divide_up(length, group_length);
  const i64 groups = planes * bands * row_groups;
  if (group_rows == 1 ? row_groups * group_length == length : group_length == length && bands * group_rows == rows) {
    return flat_grid(groups, group_rows * group_length);
  }
  return {planes, rows, length, group_rows, group_length, bands, row_groups, groups};
}

/// Makes the axis positive. Of an empty tensor's grid, only `groups` means anything.
FEWBITS_INLINE status check_grouping(grouping& by, call_size call, grid& result) {
  const dims* const shape = call.shape;
  const auto rank = shape == nullptr ? 1 : static_cast<i64>(shape->size());
  const bool has_axis = by.kind == grouping_kind::channel || by.kind == grouping_kind::block;
  if (has_axis ? by.axis < -rank || by.axis >= rank : by.kind == grouping_kind::tile && rank < 2) {
    return errc::invalid_axis;
  }
  if (by.rows < 1 || by.columns < 1) return errc::invalid_block_size;
  if (by.axis < 0) by.axis += rank;
  const i64 axis = has_axis ? by.axis : rank - (by.kind == grouping_kind::tile ? 2 : 1);
  const i64 length = shape == nullptr || rank == 0 ? call.count : (*shape)[axis];
  i64 outer = 1;
  i64 inner = 1;
  for (i64 d = 0; d < axis; ++d) outer *= (*shape)[d];
  for (i64 d = axis + 1; d < rank; ++d) inner *= (*shape)[d];
  if (by.kind == grouping_kind::tensor) {
    result = flat_grid(1, call.count);
  } else if (by.kind == grouping_kind::token) {
    result = flat_grid(outer, length);
  } else if (by.kind == grouping_kind::channel) {
    result = outer == 1 ? flat_grid(length, inner) : make_grid(1, outer, length * inner, outer, inner);
    result.groups = length;
  } else if (by.kind == grouping_kind::block && inner == 1) {
    result = make_grid(1, outer, length, 1, by.rows);
  } else {
    result = make_grid(outer, length, inner, by.rows, by.columns);
  }
  return {};
}

/// Whether merging neighbouring dimensions of `fine` gives `coarse`, lengths of 1 aside. They have one product, not 0.
inline bool merges_into(const dims& fine, const dims& coarse) {
  std::size_t next = 0;
  for (const i64 length : coarse) {
    i64 merged = 1;
    while (merged < length) merged *= fine[next++];
    if (merged != length) return false;
  }
  return true;
}

/// Whether an array with an element for each group is shaped as their grid, or as a regrouping of it. `by` is checked.
FEWBITS_NOINLINE inline bool is_shaped_as_grid(dims array, grouping by, dims shape) {
  if (by.kind == grouping_kind::tensor || by.kind == grouping_kind::channel || shape.size() == 0) return true;
  dims counts = shape;
  const std::size_t last = shape.size() - 1;
  if (by.kind == grouping_kind::token) {
    counts[last] = 1;
  } else if (by.kind == grouping_kind::block) {
    counts[by.axis] = divide_up(shape[by.axis], by.rows);
  } else {
    counts[last - 1] = divide_up(shape[last - 1], by.rows);
    counts[last] = divide_up(shape[last], by.columns);
  }
  return merges_into(array, counts) || merges_into(counts, array);
}

/// The same for an argument, which may be flat or empty.
FEWBITS_INLINE bool suits_grid(const tensor& array, i64 groups, const grouping& by, call_size call) {
  return array.shape == nullptr || array.shape->size() < 2 || groups == 0 ||
         is_shaped_as_grid(*array.shape, by, shape_of(call));
}

/// Where an element lies in a grid.
struct grid_place {
  i64 column;
  i64 first_group;  // of its row
  i64 band_rows;    // from its row to the end of the band
};

FEWBITS_INLINE grid_place place_in(const grid& groups, i64 position) {
  if (position < groups.row_length) return {position, 0, groups.group_rows};
  const i64 row = position / groups.row_length;
  const i64 column = position % groups.row_length;
  if (groups.group_rows == 1) return {column, row * groups.row_groups, 1};
  if (row < groups.group_rows) return {column, 0, groups.group_rows - row};
  const i64 in_plane = row % groups.plane_rows;
  const i64 band = row / groups.plane_rows * groups.plane_bands + in_plane / groups.group_rows;
  return {column, band * groups.row_groups,
          lesser(groups.group_rows - in_plane % groups.group_rows, groups.plane_rows - in_plane)};
}

}  // namespace
}  // namespace fewbits::detail
