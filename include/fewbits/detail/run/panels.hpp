// Orders of work other than row-major, for tensors that are transposed or permuted and for rows whose parameters do
// not fit a table. Positions keep their meaning, so the results are the same.
#pragma once

#include "../describe/groups.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

/// Lays the job out in its memory's order, if every tensor is a strided view. Only for jobs in which nothing depends
/// on an element's position but its index along `axis`, which is updated.
FEWBITS_COLD inline void use_memory_order(job& work, i64& axis) {
  const std::size_t rank = work.shape.size();
  for (int k = 0; k < work.operand_count; ++k) {
    const dims* strides = work.operands[k].source.strides;
    if (strides == nullptr || strides->size() != rank || work.count == 0 || work.is_in_place) return;
  }
  const dims shape = work.shape;
  const dims& key = *work.operands[work.operand_count - 1].source.strides;
  const i64 old_axis = axis;
  for (int k = 0; k < work.operand_count; ++k) {
    const tensor& source = work.operands[k].source;
    make_dense(work.layouts[k], source.data, source.first, source.bits, 1);
  }
  unsigned placed = 0;
  for (std::size_t d = 0; d < rank; ++d) {
    std::size_t next = rank;
    for (std::size_t other = 0; other < rank; ++other) {
      if ((placed >> other & 1U) == 0 && (next == rank || absolute(key[other]) > absolute(key[next]))) next = other;
    }
    placed |= 1U << next;
    work.shape[d] = shape[next];
    if (static_cast<i64>(next) == old_axis) axis = static_cast<i64>(d);
    for (int k = 0; k < work.operand_count; ++k) {
      add_dimension(work.layouts[k], shape[next], (*work.operands[k].source.strides)[next]);
    }
  }
}

FEWBITS_INLINE void use_memory_order(job& work) {
  i64 no_axis = 0;
  if (work.operands[0].source.strides != nullptr) use_memory_order(work, no_axis);
}

/// Reorders a job and its groups together, if channels are all that tell its elements apart.
FEWBITS_NOINLINE inline void permute_groups(job& work, grouping& by, grid& groups) {
  if (work.operands[0].source.strides == nullptr || work.count == 0) return;
  if (by.kind == grouping_kind::token && work.shape.size() == 2) by = describe_grouping(by_channel{0});
  if (by.kind != grouping_kind::channel && by.kind != grouping_kind::tensor) return;
  use_memory_order(work, by.axis);
  static_cast<void>(check_grouping(by, work.shape, groups));
}

constexpr i64 panel_bytes = 16384;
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
  const i64 whole_rows = kernel == nullptr ? 0 : align_down(rows, widest_lanes);
  const i64 whole_columns = align_down(columns, widest_lanes);
  if (whole_rows > 0) kernel(from, from_pitch, to, to_pitch, whole_rows, whole_columns, size);
  for (i64 column = whole_columns; column < columns; ++column) {
    copy_strided(to + column * to_pitch, size, from + column * size, from_pitch, rows, size);
  }
  for (i64 row = whole_rows; row < rows && whole_columns > 0; ++row) {
    copy_strided(to + row * size, to_pitch, from + row * from_pitch, size, whole_columns, size);
  }
}

/// Walks whole rows, of one matrix of operand `k`, through a panel that holds it transposed.
FEWBITS_NOINLINE inline faults walk_transposed(const job& work, int k, stage& step, i64 begin, i64 rows) {
  alignas(cache_line) byte panel[panel_bytes];
  const layout& tensor = work.layouts[k];
  const operand& source = work.operands[k];
  const i64 size = tensor.bits / 8;
  const i64 length = row_length(tensor);
  const i64 pitch = row_stride(tensor) * size;
  const i64 capacity = panel_bytes / size;
  const i64 width = lesser(length, align_down(capacity / lesser(rows, panel_rows), granule));
  const i64 height = capacity / width < panel_rows ? capacity / width : align_down(capacity / width, panel_rows);
  byte* const origin = byte_at(tensor, row_cursor(tensor, begin).offset());
  job inner = work;
  for (i64 top = 0; top < rows; top += height) {
    const i64 tall = lesser(height, rows - top);
    for (i64 left = 0; left < length; left += width) {
      const i64 wide = lesser(width, length - left);
      byte* const corner = origin + top * size + left * pitch;
      if (source.use != role::output)
        transpose_panel(source.transpose, corner, pitch, panel, wide * size, wide, tall, size);
      // Whole rows follow each other, and make one range.
      const i64 joined = wide == length ? tall : 1;
      for (i64 row = 0; row < tall; row += joined) {
        const i64 position = begin + (top + row) * length + left;
        make_dense(inner.layouts[k], panel, row * wide - position, tensor.bits, work.count);
        if (const faults found = walk(inner, step, position, position + joined * wide, pass::normal)) return found;
      }
      if (source.use != role::input)
        transpose_panel(source.transpose, panel, wide * size, corner, pitch, tall, wide, size);
    }
  }
  return 0;
}

/// Walks whole rows a strip of columns at a time, so that one table of parameters serves many.
FEWBITS_INLINE faults walk_strips(const job& work, stage& step, i64 begin, i64 rows) {
  for (i64 left = 0; left < work.strip_row; left += work.strip_width) {
    const i64 wide = lesser(work.strip_width, work.strip_row - left);
    for (i64 row = 0; row < rows; ++row) {
      const i64 position = begin + row * work.strip_row + left;
      if (const faults found = walk(work, step, position, position + wide, pass::normal)) return found;
    }
  }
  return 0;
}

/// Ranges that start and end on multiples of this lose nothing to their edges.
FEWBITS_INLINE i64 natural_unit(const job& work) {
  const int k = find_transposed(work);
  const i64 length = k < 0 ? work.strip_row : row_length(work.layouts[k]);
  return length == 0 ? granule : length * (length < granule ? granule : widest_lanes);
}

/// Covers the range in the order that suits the job.
FEWBITS_NOINLINE inline faults traverse(const job& work, stage& step, i64 begin, i64 end, pass mode) {
  const int k = find_transposed(work);
  const i64 length = k < 0 ? work.strip_row : row_length(work.layouts[k]);
  if (length == 0 || mode != pass::normal || work.is_in_place) return walk(work, step, begin, end, mode);
  const i64 first_row = lesser(end, round_up(begin, length));
  faults found = walk(work, step, begin, first_row, mode);
  for (begin = first_row; found == 0 && end - begin >= length;) {
    const i64 matrix_rows = k < 0 ? panel_rows : work.layouts[k].shape[work.layouts[k].rank - 2];
    const i64 rows = lesser((end - begin) / length, matrix_rows - begin / length % matrix_rows);
    found = k < 0 ? walk_strips(work, step, begin, rows) : walk_transposed(work, k, step, begin, rows);
    begin += rows * length;
  }
  return found != 0 ? found : walk(work, step, begin, end, mode);
}

/// An argument of a job. Only views can be transposed, so only they bring in that kernel.
template <class Tensor>
FEWBITS_INLINE operand operand_of(Tensor& source, role use, isa set) {
  constexpr int bits = format<element_t<Tensor>>::bits;
  if constexpr (is_view<bare_t<Tensor>> && bits >= 8 && bits <= 32) {
    return {describe(source), use, FEWBITS_KERNEL(set, transpose)};
  } else {
    static_cast<void>(set);
    return {describe(source), use, nullptr};
  }
}

}  // namespace
}  // namespace fewbits::detail
