// Reads groups of any shape for the scale search. Its kernels take `max_lanes` pieces of up to 32 elements at a time,
// transposed so that each piece has a lane.
#pragma once

#include "../describe/groups.hpp"
#include "../kernels/search/arguments.hpp"
#include "importance.hpp"

namespace fewbits::detail {
namespace {

/// A group's elements, in the rows of its grid.
struct rectangle {
  i64 position;
  i64 width;
  i64 size;
};

FEWBITS_INLINE rectangle rectangle_of(const grid& groups, i64 group) {
  const i64 band = group / groups.row_groups;
  const i64 column = group % groups.row_groups * groups.group_length;
  const i64 row = band % groups.plane_bands * groups.group_rows;
  const i64 width = lesser(groups.group_length, groups.row_length - column);
  return {(band / groups.plane_bands * groups.plane_rows + row) * groups.row_length + column, width,
          width * lesser(groups.group_rows, groups.plane_rows - row)};
}

struct piece_source {
  const layout& values;
  const grid& groups;
  const layout* weights = nullptr;  // null without importance
  i64 length = 0;                   // of a piece: 16 if no group is longer, or else 32
  column_kernel* load_values = nullptr;
  column_kernel* load_weights = nullptr;
  u32 weight_factor = 0;  // a power of two that keeps their sums finite
  void (*multiply)(u32* columns, i64 count, u32 factor) = nullptr;
};

/// Either each lane has a group, or all `share` one and take its pieces in turn.
class piece_reader {
 public:
  alignas(cache_line) u32 columns[max_lanes * longest_piece];

  piece_reader(const piece_source& source, bool share) : source_(source), shares_(share) {}

  /// Turns to `count` groups from `first`. Returns the size of the largest.
  FEWBITS_INLINE i64 take_groups(i64 first, i64 count) {
    const grid& groups = source_.groups;
    // Like groups that follow each other are the common case, and need no rectangles.
    is_even_ = source_.values.count != 0 && is_flat(groups) && (shares_ || count == max_lanes) &&
               (first + count) * groups.group_length <= groups.row_length;
    if (is_even_) {
      groups_[0] = {first * groups.group_length, groups.group_length, groups.group_length};
      return groups.group_length;
    }
    i64 largest = 0;
    for (i64 k = 0; k < (shares_ ? 1 : max_lanes); ++k) {
      groups_[k] = source_.values.count != 0 && k < count ? rectangle_of(groups, first + k) : rectangle{};
      largest = greater(largest, groups_[k].size);
    }
    return largest;
  }

  /// The elements of each group that one reading takes.
  [[nodiscard]] FEWBITS_INLINE i64 reach() const { return shares_ ? max_lanes * source_.length : source_.length; }

  /// How many elements lane `k` gets from a reading at `first`. The rest of it is NaN.
  [[nodiscard]] FEWBITS_INLINE i64 size_in(int k, i64 first) const {
    return clamped<i64>(group_in(k).size - start_in(k, first), 0, source_.length);
  }

  /// Reads the groups from their element `first`. Returns whether any lane holds something but finite numbers.
  FEWBITS_INLINE bool read_values(i64 first) {
    const layout& values = source_.values;
    const i64 size = values.bits / 8;
    if (is_even_ && first + reach() <= groups_[0].size && is_dense(values)) {
      const i64 pitch = shares_ ? source_.length : groups_[0].size;
      return source_.load_values(byte_at(values, values.first + groups_[0].position + first), pitch * size, columns) >
             fp32_largest;
    }
    copy_values(first);
    return source_.load_values(copy_, source_.length * size, columns) > fp32_largest;
  }

  /// Null if there is no importance and no `need` for ones.
  FEWBITS_NOINLINE const u32* read_weights(i64 first, bool need) {
    const i64 count = max_lanes * source_.length;
    if (source_.weights == nullptr) {
      for (i64 i = 0; need && !has_ones_ && i < count; ++i) weights_[i] = fp32_one;
      has_ones_ = has_ones_ || need;
      return need ? weights_ : nullptr;
    }
    clear_bytes(copy_, 4 * count);
    for_each_stretch(first, [&](i64 position, i64 length, i64 stride, i64 at) FEWBITS_HOT {
      gather_weights(*source_.weights, position, stride == 1 ? length : 1, copy_ + 4 * at);
      // A group of one column's width stays in that column.
      if (stride != 1) copy_strided(copy_ + 4 * at + 4, 4, copy_ + 4 * at, 0, length - 1, 4);
    });
    source_.load_weights(copy_, 4 * source_.length, weights_);
    source_.multiply(weights_, count, source_.weight_factor);
    return weights_;
  }

 private:
  [[nodiscard]] FEWBITS_INLINE rectangle group_in(int k) const {
    if (shares_ || !is_even_) return groups_[shares_ ? 0 : k];
    return {groups_[0].position + k * groups_[0].size, groups_[0].size, groups_[0].size};
  }

  [[nodiscard]] FEWBITS_INLINE i64 start_in(int k, i64 first) const {
    return shares_ ? first + k * source_.length : first;
  }

  FEWBITS_NOINLINE void copy_values(i64 first) {
    const layout& values = source_.values;
    const i64 size = values.bits / 8;
    std::memset(copy_, 0xFF, static_cast<std::size_t>(max_lanes * source_.length * size));  // NaN in every type
    for_each_stretch(first, [&](i64 position, i64 length, i64 stride, i64 at) FEWBITS_HOT {
      if (stride == 1) return gather(values, position, length, copy_ + at * size, 1);
      copy_strided(copy_ + at * size, size, byte_at(values, values.first + position), stride * size, length, size);
    });
  }

  /// Calls `copy(position, length, stride, place in the copy)` for each evenly spaced stretch of a reading.
  template <class Copy>
  FEWBITS_INLINE void for_each_stretch(i64 first, Copy copy) const {
    const i64 pitch = source_.groups.row_length;
    for (int k = 0; k < max_lanes; ++k) {
      const rectangle group = group_in(k);
      const i64 size = size_in(k, first), start = start_in(k, first);
      const bool is_tall = group.width == 1 && is_dense(source_.values);
      i64 row = start < group.width || size == 0 ? 0 : start / group.width;
      for (i64 done = 0, column = start - row * group.width, length = 0; done < size;
           done += length, ++row, column = 0) {
        length = is_tall ? size : lesser(size - done, group.width - column);
        copy(group.position + row * pitch + column, length, is_tall ? pitch : 1, k * source_.length + done);
      }
    }
  }

  const piece_source& source_;
  const bool shares_;
  bool is_even_ = false;
  bool has_ones_ = false;
  rectangle groups_[max_lanes];
  alignas(cache_line) u32 weights_[max_lanes * longest_piece];
  alignas(cache_line) byte copy_[8 * max_lanes * longest_piece];
};

}  // namespace
}  // namespace fewbits::detail
