// The order of work for a transposed tensor. It is transposed a panel at a time, which is a rectangle that fits L1, as
// in a matrix product's packing. Positions keep their meaning, and so do results.
#pragma once

#include "transpose.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 panel_bytes = 16384;  // half of L1
constexpr i64 panel_rows = 32;

/// An operand whose last axis is strided, as matrices whose rows lie side by side in memory. A row is everything
/// after the axis that is contiguous.
struct transposition {
  int operand;  // -1 if there is none
  i64 rows;
  i64 length;
};

FEWBITS_NOINLINE inline transposition find_transposed(const general_path& path) {
  for (int k = 0; k < path.operand_count; ++k) {
    const layout& tensor = path.layouts[k];
    i64 length = 1;
    for (int d = tensor.rank - 2; d >= 0 && row_stride(tensor) != 1; --d) {
      length *= tensor.shape[d + 1];
      if (tensor.strides[d] == 1 && (d == tensor.rank - 2 || tensor.shape[d] >= 4)) return {k, tensor.shape[d], length};
    }
  }
  return {/*operand=*/-1, 0, 0};
}

/// `tall` rows of a transposed operand, `wide` elements of each from `position`, as they lie in `bytes`.
struct panel {
  byte* bytes;
  i64 position;
  i64 tall;
  i64 wide;
};

/// For a last axis that is too short for a square, where a call for each would cost more than its elements.
template <class T>
FEWBITS_INLINE void fill_panel_by_columns(const layout& tensor, const panel& part) {
  constexpr i64 size = sizeof(T);
  const i64 step = row_stride(tensor) * size;
  const i64 pitch = part.wide * size;
  const i64 tall = part.tall;
  row_cursor column(tensor, part.position);
  for (byte *target = part.bytes, *end = target + pitch; target < end;) {
    const i64 count = lesser((end - target) / size, column.left());
    const byte* source = tensor.data + column.offset() * size;
    column.advance(count);
    FEWBITS_NO_UNROLL
    for (const byte* last = target + count * size; target < last; target += size, source += step) {
      // The last four may overlap those before them.
      FEWBITS_NO_UNROLL
      for (i64 next = 0; next < tall; next += 4) {
        const i64 row = lesser(next, tall - 4);
        FEWBITS_UNROLL
        for (int k = 0; k < 4; ++k) copy_bytes(target + (row + k) * pitch, source + (row + k) * size, size);
      }
    }
  }
}

FEWBITS_NOINLINE inline void move_panel(const general_path& path, const layout& tensor, const panel& part,
                                        bool to_panel) {
  if (to_panel && row_length(tensor) < max_lanes && part.tall >= 4) {
    if (tensor.bits == 32) return fill_panel_by_columns<u32>(tensor, part);
    if (tensor.bits == 16) return fill_panel_by_columns<u16>(tensor, part);
  }
  row_cursor column(tensor, part.position);
  for (i64 done = 0, count = 0; done < part.wide; done += count, column.advance(count)) {
    count = lesser(part.wide - done, column.left());
    const spaced own{part.bytes, done, part.wide, /*is_private=*/true};
    const spaced users{tensor.data, column.offset(), row_stride(tensor), /*is_private=*/false};
    transpose_rectangle(path, to_panel ? own : users, to_panel ? users : own, to_panel ? count : part.tall,
                        to_panel ? part.tall : count, tensor.bits);
  }
}

/// Makes the panel's rows one span, if the only other tensor has them contiguous and evenly spaced.
FEWBITS_INLINE bool join_rows(const general_path& path, const transposition& turned, const panel& part, span& rows) {
  const int k = turned.operand;
  if (path.operand_count != 2 || part.wide % max_step != 0) return false;
  const layout& other = path.layouts[1 - k];
  const bool is_even = is_dense(other) || (other.rank == 2 && row_length(other) == turned.length);
  const i64 pitch = other.rank == 1 ? turned.length : other.strides[0];
  const contiguous there = contiguous_at(other, part.position);
  if (!is_even || there.length < part.wide || (pitch * other.bits & 7) != 0) return false;
  start_span(rows, k == 0 ? part.bytes : there.start, k == 0 ? there.start : part.bytes, part.tall * part.wide);
  for (int i = 0; i < 2; ++i) {
    rows.bits[i] = static_cast<byte>(path.layouts[i].bits);
    rows.gaps[i] = i == k ? 0 : (pitch - part.wide) * other.bits >> 3;
  }
  rows.position = part.position;
  rows.pass_end = part.position + part.wide;
  rows.has_gaps = true;
  rows.left_in_row = rows.row_length = part.wide;
  rows.skipped = turned.length - part.wide;
  rows.stores_non_temporal = path.stores_non_temporal && k == 0 &&
                             (address_of(there.start) | static_cast<u64>(rows.gaps[1])) % cache_line == 0;
  return true;
}

/// Walks whole rows, of one matrix of a transposed operand, a panel at a time.
FEWBITS_NOINLINE inline faults walk_transposed(const general_path& path, const transposition& turned,
                                               span_function process, i64 begin, i64 rows) {
  alignas(cache_line) byte bytes[panel_bytes];
  const int k = turned.operand;
  const layout& tensor = path.layouts[k];
  const role use = path.operands[k].use;
  const i64 length = turned.length;
  const i64 capacity = 8 * panel_bytes / tensor.bits;
  // Memory needs four lines from each place. In the cache, a wider panel saves calls.
  const i64 least_rows = greater<i64>(panel_rows, 8 * cache_line * (path.exceeds_cache ? 4 : 2) / tensor.bits);
  const i64 width = lesser(length, greater(max_step, align_down(capacity / lesser(rows, least_rows), max_step)));
  const i64 height = capacity / width < panel_rows ? capacity / width : align_down(capacity / width, panel_rows);
  general_path inner = path;
  if (use != role::input) inner.stores_non_temporal = false;
  for (i64 top = 0; top < rows; top += height) {
    for (i64 left = 0; left < length; left += width) {
      const panel part{bytes, begin + top * length + left, lesser(height, rows - top), lesser(width, length - left)};
      if (use != role::output) move_panel(path, tensor, part, /*to_panel=*/true);
      if (span all; part.wide != length && join_rows(path, turned, part, all)) {
        if (const faults found = process_span(process, all)) return found;
      } else {
        // Whole rows follow each other, and make one range.
        const i64 joined = part.wide == length ? part.tall : 1;
        for (i64 row = 0; row < part.tall; row += joined) {
          const i64 position = part.position + row * length;
          make_dense(inner.layouts[k], bytes, row * part.wide - position, tensor.bits, path.count);
          if (const faults found = walk(inner, {position, position + joined * part.wide}, process)) return found;
        }
      }
      if (use != role::input) move_panel(path, tensor, part, /*to_panel=*/false);
    }
  }
  return 0;
}

FEWBITS_NOINLINE inline faults walk_panels(const general_path& path, const pass& over, span_function process) {
  const transposition turned = find_transposed(path);
  return walk_by_rows(path, over, process, turned.length, turned.rows, [&](i64 begin, i64 rows) FEWBITS_HOT {
    return walk_transposed(path, turned, process, begin, rows);
  });
}

}  // namespace
}  // namespace fewbits::detail
