// Transposes a rectangle of elements of any size.
#pragma once

#include "general_path.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

/// Transposes 16 x 16 fields, whose rows are whole bytes that lie so many bytes apart.
template <int Bits>
FEWBITS_INLINE void transpose_fields(const byte* from, i64 from_pitch, byte* to, i64 to_pitch) {
  u64 rows[16] = {};
  for (int k = 0; k < 16; ++k) copy_bytes(&rows[k], from + k * from_pitch, 2 * Bits);
  // Each round swaps the two corners off the diagonal, in squares of twice the `side`.
  FEWBITS_UNROLL
  for (int side = 1; side < 16; side *= 2) {
    FEWBITS_UNROLL
    for (int k = 0; k < 16; ++k) {
      if ((k & side) != 0) continue;
      const u64 difference = (rows[k] >> side * Bits ^ rows[k | side]) & alternate_groups(side * Bits);
      rows[k] ^= difference << side * Bits;
      rows[k | side] ^= difference;
    }
  }
  for (int k = 0; k < 16; ++k) copy_bytes(to + k * to_pitch, &rows[k], 2 * Bits);
}

/// Transposes one element at a time. The steps are those between rows.
FEWBITS_NOINLINE inline void transpose_edge(const spaced& to, const spaced& from, i64 rows, i64 columns, int bits) {
  if (bits < 8) {
    for (i64 row = 0; row < rows; ++row)
      copy_fields({to.data, to.first + row, to.step, to.is_private},
                  {from.data, from.first + row * from.step, 1, /*is_private=*/false}, columns, bits);
    return;
  }
  const i64 size = bits / 8;
  const i64 to_steps[] = {size, to.step * size};
  const i64 from_steps[] = {from.step * size, size};
  const int outer = rows > columns ? 1 : 0;  // so that each copy goes the longer way
  for (i64 k = 0; k < lesser(rows, columns); ++k)
    copy_strided(to.data + to.first * size + k * to_steps[outer], to_steps[1 - outer],
                 from.data + from.first * size + k * from_steps[outer], from_steps[1 - outer], greater(rows, columns),
                 size);
}

/// Writes the transpose of `rows` x `columns` elements: whole squares at once, and the edges one by one.
FEWBITS_INLINE void transpose_rectangle(const general_path& path, const spaced& to, const spaced& from, i64 rows,
                                        i64 columns, int bits) {
  const bool has_squares = rows >= max_lanes && columns >= max_lanes && bits <= 32 &&
                           ((to.first | to.step | from.first | from.step) * bits & 7) == 0;
  const i64 whole_rows = has_squares ? align_down(rows, max_lanes) : 0;
  if (has_squares) {
    const i64 whole_columns = align_down(columns, max_lanes);
    const auto bytes = [&](i64 elements) FEWBITS_HOT { return elements * bits >> 3; };
    const byte* const source = from.data + bytes(from.first);
    byte* const target = to.data + bytes(to.first);
    if (bits >= 8) {
      // The user's rows are taken a few at a time, since many of them may share one set of the cache.
      const i64 strip = to.is_private ? whole_columns : max_lanes;
      for (i64 column = 0; column < whole_columns; column += strip) {
        path.strided.transpose(source + bytes(column), bytes(from.step), target + bytes(column * to.step),
                               bytes(to.step), whole_rows, strip, bits / 8, path.exceeds_cache && to.is_private);
      }
    } else {
      for (i64 row = 0; row < whole_rows; row += max_lanes) {
        for (i64 column = 0; column < whole_columns; column += max_lanes) {
          (bits == 4 ? transpose_fields<4>
                     : transpose_fields<2>)(source + bytes(row * from.step + column), bytes(from.step),
                                            target + bytes(column * to.step + row), bytes(to.step));
        }
      }
    }
    if (whole_columns < columns)
      transpose_edge(to.after(whole_columns * to.step), from.after(whole_columns), whole_rows, columns - whole_columns,
                     bits);
  }
  if (whole_rows < rows)
    transpose_edge(to.after(whole_rows), from.after(whole_rows * from.step), rows - whole_rows, columns, bits);
}

}  // namespace
}  // namespace fewbits::detail
