// Orders of work other than row-major, for tensors that are transposed and for rows whose parameters do not fit a
// table. Positions keep their meaning, so the results are the same.
#pragma once

#include "walk.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 panel_bytes = 16384;  // half of the first cache
constexpr i64 panel_rows = 32;

/// The operand whose last axis is strided and whose second last is not, or -1.
FEWBITS_INLINE int find_transposed(const job& work) {
  for (int k = 0; k < work.operand_count; ++k) {
    const layout& tensor = work.layouts[k];
    if (tensor.rank > 1 && tensor.strides[tensor.rank - 2] == 1 && tensor.bits >= 8) return k;
  }
  return -1;
}

/// Writes the transpose of `rows` x `columns` elements of `size` bytes: by the kernel, and the edges one by one.
FEWBITS_NOINLINE inline void transpose_panel(transpose_kernel* kernel, const byte* from, i64 from_pitch, byte* to,
                                             i64 to_pitch, i64 rows, i64 columns, i64 size) {
  const i64 whole_rows = size > 4 ? 0 : align_down(rows, max_lanes);
  const i64 whole_columns = align_down(columns, max_lanes);
  if (whole_rows > 0) kernel(from, from_pitch, to, to_pitch, whole_rows, whole_columns, size);
  for (i64 column = whole_columns; column < columns; ++column) {
    copy_strided(to + column * to_pitch, size, from + column * size, from_pitch, rows, size);
  }
  for (i64 row = whole_rows; row < rows && whole_columns > 0; ++row) {
    copy_strided(to + row * size, to_pitch, from + row * from_pitch, size, whole_columns, size);
  }
}

/// Walks whole rows, of one matrix of operand `k`, through a panel that holds it transposed.
FEWBITS_NOINLINE inline faults walk_transposed(const job& work, int k, stage process, i64 begin, i64 rows) {
  alignas(cache_line) byte panel[panel_bytes];
  const layout& tensor = work.layouts[k];
  const role use = work.operands[k].use;
  const i64 size = tensor.bits / 8;
  const i64 length = row_length(tensor);
  const i64 pitch = row_stride(tensor) * size;
  const i64 capacity = panel_bytes / size;
  const i64 width = lesser(length, align_down(capacity / lesser(rows, panel_rows), max_tile));
  const i64 height = capacity / width < panel_rows ? capacity / width : align_down(capacity / width, panel_rows);
  byte* const origin = byte_at(tensor, row_cursor(tensor, begin).offset());
  job inner = work;
  if (use != role::input) inner.bypasses_cache = false;
  for (i64 top = 0; top < rows; top += height) {
    const i64 tall = lesser(height, rows - top);
    for (i64 left = 0; left < length; left += width) {
      const i64 wide = lesser(width, length - left);
      byte* const corner = origin + top * size + left * pitch;
      if (use != role::output)
        transpose_panel(work.slices.transpose, corner, pitch, panel, wide * size, wide, tall, size);
      // Whole rows follow each other, and make one range.
      const i64 joined = wide == length ? tall : 1;
      for (i64 row = 0; row < tall; row += joined) {
        const i64 position = begin + (top + row) * length + left;
        make_dense(inner.layouts[k], panel, row * wide - position, tensor.bits, work.count);
        if (const faults found = walk(inner, {position, position + joined * wide}, process)) return found;
      }
      if (use != role::input)
        transpose_panel(work.slices.transpose, panel, wide * size, corner, pitch, tall, wide, size);
    }
  }
  return 0;
}

/// Walks whole rows a strip of columns at a time, so that one window of entries serves many.
FEWBITS_INLINE faults walk_strips(const job& work, stage process, i64 begin, i64 rows) {
  for (i64 left = 0; left < work.strip_row; left += work.strip_width) {
    const i64 wide = lesser(work.strip_width, work.strip_row - left);
    for (i64 row = 0; row < rows; ++row) {
      const i64 position = begin + row * work.strip_row + left;
      if (const faults found = walk(work, {position, position + wide}, process)) return found;
    }
  }
  return 0;
}

FEWBITS_NOINLINE inline faults walk_panels(const job& work, const pass& over, stage process) {
  if (over.kind != pass_kind::writing || work.is_in_place) return walk(work, over, process);
  const int k = find_transposed(work);
  const i64 length = k < 0 ? work.strip_row : row_length(work.layouts[k]);
  i64 begin = lesser(over.end, round_up(over.begin, length));
  faults found = walk(work, {over.begin, begin}, process);
  while (found == 0 && over.end - begin >= length) {
    const i64 matrix_rows = k < 0 ? panel_rows : work.layouts[k].shape[work.layouts[k].rank - 2];
    const i64 rows = lesser((over.end - begin) / length, matrix_rows - begin / length % matrix_rows);
    found = k < 0 ? walk_strips(work, process, begin, rows) : walk_transposed(work, k, process, begin, rows);
    begin += rows * length;
  }
  return found != 0 ? found : walk(work, {begin, over.end}, process);
}

/// For a transposed operand, or strips, with rows of `length`.
FEWBITS_INLINE void use_panels(job& work, i64 length) {
  work.traverse = walk_panels;
  work.task_unit = length * (length < max_tile ? max_tile : max_lanes);
}

}  // namespace
}  // namespace fewbits::detail
