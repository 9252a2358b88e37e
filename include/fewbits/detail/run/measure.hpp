// Finds the minimum and the maximum of groups in any layout.
#pragma once

#include "faults.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

template <i64 Capacity>
class minmax_buffer {
 public:
  /// Starts `count` groups with nothing seen. Kernels update whole vectors from any group on.
  FEWBITS_INLINE explicit minmax_buffer(i64 count) : padded_(align_up(count, max_lanes) + max_lanes) {
    FEWBITS_ASSERT(count <= Capacity);
    clear_bytes(words_, 8 * padded_);
  }

  FEWBITS_INLINE minmax_arrays all() { return {words_, words_ + padded_}; }

 private:
  alignas(cache_line) u32 words_[2 * (Capacity + max_lanes)];
  i64 padded_;
};

FEWBITS_INLINE minmax_arrays from_group(minmax_arrays ranges, i64 group) {
  return {ranges.neg_minima + group, ranges.maxima + group};
}

inline void merge_minmax(minmax_arrays from, i64 count, minmax_arrays into) {
  for (i64 i = 0; i < count; ++i) {
    into.neg_minima[i] = greater(into.neg_minima[i], from.neg_minima[i]);
    into.maxima[i] = greater(into.maxima[i], from.maxima[i]);
  }
}

struct measurement {
  const layout& values;
  const grid& groups;
  measure_kernel* kernel;
  const executor& threads;
};

/// Measures `count` elements in groups of `length`, of which the first has had `offset` elements already.
FEWBITS_NOINLINE inline void measure_span(const measurement& input, i64 position, i64 count, i64 length, i64 offset,
                                          minmax_arrays out) {
  constexpr i64 capacity = 512;
  alignas(cache_line) byte buffer[8 * (capacity + max_lanes)];
  const layout& values = input.values;
  while (count > 0) {
    // The kernel may read a vector past a short group.
    contiguous part = contiguous_at(values, position);
    const i64 wanted = lesser(count, part.length);
    const bool is_whole = length >= max_lanes && offset == 0 && wanted % length == 0;
    const i64 readable = is_whole ? wanted : part.length - max_lanes;
    if (readable >= lesser(count, max_step)) {
      part.length = lesser(count, readable);
    } else {
      const bool is_row_end = part.length > 0 && row_length(values) >= capacity;
      part = {buffer, lesser(count, is_row_end ? part.length : capacity)};
      gather(values, position, part.length, buffer);
    }
    position += part.length;
    count -= part.length;
    while (part.length > 0) {
      const i64 taken = lesser(part.length, length - offset);
      const i64 groups = taken == length ? part.length / length : 1;
      input.kernel(part.start, groups, taken, out);
      part = {part.start + groups * taken * (values.bits / 8), part.length - groups * taken};
      offset = offset + taken == length ? 0 : offset + taken;
      if (offset == 0) out = from_group(out, groups);
    }
  }
}

/// Measures short rows that share their groups as fewer, longer ones, and folds those.
FEWBITS_NOINLINE inline void measure_short_rows(const measurement& input, i64 position, i64 rows, minmax_arrays out) {
  constexpr i64 capacity = 512;
  const grid& groups = input.groups;
  i64 joined = clamped<i64>(rows / 4, 1, capacity / groups.row_groups);
  if (joined > max_lanes) joined = align_down(joined, max_lanes);
  minmax_buffer<capacity> wide(joined * groups.row_groups);
  for (i64 row = 0; row < rows; row += joined) {
    measure_span(input, position + row * groups.row_length, lesser(joined, rows - row) * groups.row_length,
                 groups.group_length, 0, wide.all());
  }
  for (i64 row = 0; row < joined; ++row)
    merge_minmax(from_group(wide.all(), row * groups.row_groups), groups.row_groups, out);
}

/// Consecutive groups, and the rectangle of the grid that they cover.
struct batch {
  i64 first_group;
  i64 groups;
  i64 first_row;
  i64 rows;
  i64 first_column;
  i64 width;
};

/// Measures part of a batch's rectangle, counted row by row.
FEWBITS_NOINLINE inline void measure_part(const measurement& input, const batch& part, i64 begin, i64 end,
                                          minmax_arrays out) {
  const grid& groups = input.groups;
  const i64 length = groups.group_length;
  const bool has_short_rows =
      part.width == groups.row_length && part.width < 2 * shortest_own_row && part.width % length == 0;
  while (begin < end) {
    const i64 position =
        (part.first_row + begin / part.width) * groups.row_length + part.first_column + begin % part.width;
    const grid_place place = place_in(groups, position);
    const minmax_arrays first = from_group(out, place.first_group + place.column / length - part.first_group);
    const i64 rows = has_short_rows && place.column == 0 ? lesser(place.band_rows, (end - begin) / part.width) : 0;
    const i64 count = rows >= 8 ? rows * part.width : lesser(end - begin, part.width - begin % part.width);
    if (rows >= 8) {
      measure_short_rows(input, position, rows, first);
    } else {
      measure_span(input, position, count, length, place.column % length, first);
    }
    begin += count;
  }
}

/// The first NaN or infinity of the call's input, which has one.
FEWBITS_COLD inline status find_non_finite(const general_path& path, measure_kernel* kernel) {
  const layout& values = path.layouts[0];
  const i64 index = first_fault(values.count, [&](i64 begin, i64 end) {
    minmax_buffer<max_lanes> range(1);
    measure_span({values, {}, kernel, {}}, begin, end - begin, end - begin, 0, range.all());
    return greater(*range.all().neg_minima, *range.all().maxima) > fp32_largest;
  });
  return non_finite_at(values, index);
}

}  // namespace
}  // namespace fewbits::detail
