// Runs error-compensated rounding, a slab of 64 rows at a time. kernels/compensation/arguments.hpp explains the words.
//
// A slab's steps are taken 64 at a time. Their errors, which fit L1, are then added to the sums of all later steps, a
// tile after another along 64 rows of the factor. So each slab reads the factor once.
#pragma once

#include "../describe/compensation.hpp"
#include "../element/convert.hpp"
#include "../kernels/compensation/arguments.hpp"
#include "general_path.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

/// Where one row's qparams go, a word for each of its groups. Each array has room for a step more.
struct row_qparams {
  u32* factors;
  u32* scales;
  u32* zeros;
};

/// The kernels of one call.
struct sweeper {
  const sweep_kernels* kernels;
  transpose_kernel* transpose;
  conversion_kernel* widen;  // the weights to fp32, or null
  column_rounder* round;
  conversion_kernel* narrow;  // codes from 32-bit lanes to what `store_codes` takes
};

/// What a scheme or a block format gives to the sweep, and takes from it.
struct swept_format {
  i64 group_length;  // along a row
  code_rule rule;
  const u32* book;  // or null
  function_ref<void, i64, const row_qparams&> load_qparams;
  function_ref<void, i64, byte*> store_codes;  // of a row, which it may change
};

/// One thread's part of the workspace. Every array starts on a cache line.
struct sweep_memory {
  i64 padded;  // the columns, in whole tiles
  i64 pitch;   // in words, between rows that wait to be transposed; never a multiple of a page
  i32* order;  // only the first thread's is used
  u32* tile;
  u32* errors;
  u32* columns[4];  // the weights, then the `row_qparams`
  u32* sums;        // before and after the steps: `max_lanes` rows of each of those four, and one more row

  [[nodiscard]] FEWBITS_INLINE u32* row(int array, i64 r) const { return sums + (array * max_lanes + r) * pitch; }
  [[nodiscard]] FEWBITS_INLINE byte* spare_row() const { return bytes_of(row(4, 0)); }
};

inline sweep_memory memory_of(const checked_sweep& sweep, i64 thread) {
  const auto size = static_cast<i64>(compensation_workspace_size(static_cast<u64>(sweep.columns)));
  byte* const start = byte_at(sweep.workspace, sweep.workspace.first + thread * size);
  u32* next = reinterpret_cast<u32*>(start + (0 - address_of(start)) % cache_line);
  const auto take = [&](i64 words) { return (next += words) - words; };
  sweep_memory memory{};
  memory.padded = align_up(sweep.columns, tile_length);
  memory.pitch = memory.padded + max_step + max_lanes;
  memory.order = reinterpret_cast<i32*>(take(memory.padded));
  memory.tile = take(tile_words);
  memory.errors = take(tile_length * slab_rows);
  for (u32*& array : memory.columns) array = take(memory.padded * slab_rows);
  memory.sums = take((4 * max_lanes + 1) * memory.pitch);
  FEWBITS_ASSERT(bytes_of(next) <= start + size);
  return memory;
}

/// Copies the order to the workspace, and checks that it is a permutation.
inline status take_order(const checked_sweep& sweep) {
  if (sweep.columns == 0) return {};
  const sweep_memory memory = memory_of(sweep, 0);
  gather(sweep.order, 0, sweep.columns, bytes_of(memory.order));
  byte* const is_taken = memory.spare_row();
  clear_bytes(is_taken, sweep.columns);
  for (i64 j = 0; j < sweep.columns; ++j) {
    const i64 column = memory.order[j];
    if (column < 0 || column >= sweep.columns || is_taken[column] != 0)
      return {errc::invalid_order, static_cast<u64>(j)};
    is_taken[column] = 1;
  }
  return {};
}

/// The factor, with its strides in bytes.
struct triangle {
  const byte* start;
  i64 size;
  i64 down;
  i64 across;

  [[nodiscard]] FEWBITS_INLINE const byte* at(i64 i, i64 j) const { return start + i * down + j * across; }

  [[nodiscard]] FEWBITS_INLINE bool is_valid_at(i64 i, i64 j) const {
    const u32 pattern = read_as<u32>(at(i, j));
    return i == j ? pattern != 0 && pattern <= fp32_largest : (pattern & fp32_magnitude) <= fp32_largest;
  }
};

inline triangle triangle_of(const layout& factor, i64 size) {
  const auto stride = [&](i64 position) {
    return size == 1 ? 0 : 4 * (row_cursor(factor, position).offset() - factor.first);
  };
  return {byte_at(factor, factor.first), size, stride(size), stride(1)};
}

class slab_sweep {
 public:
  slab_sweep(const layout& weights, const checked_sweep& sweep, const sweeper& by, const swept_format& format,
             i64 thread)
      : weights_(weights),
        by_(by),
        format_(format),
        columns_(sweep.columns),
        factor_(triangle_of(sweep.factor, sweep.columns)),
        memory_(memory_of(sweep, thread)),
        order_(memory_of(sweep, 0).order) {}

  /// Returns the position of the first weight whose corrected value or error is not finite, by row and then by step.
  task_result operator()(i64 first_row, i64 rows) const {
    for (i64 r = 0; r < slab_rows; r += max_lanes) load_rows(first_row, rows, r);
    if (FEWBITS_RARELY(!take_all_steps(rows))) return first_non_finite(first_row);
    for (i64 r = 0; r < rows; r += max_lanes) store_rows(first_row, rows, r);
    return no_fault;
  }

 private:
  void convert_row(conversion_kernel* kernel, const void* in, void* out) const {
    span part;
    start_span(part, in, out, memory_.padded);
    kernel(part, {});
  }

  /// Fills `max_lanes` lanes from `lane`. Those past the last row repeat it, and so have no faults of their own.
  void load_rows(i64 first_row, i64 rows, i64 lane) const {
    for (i64 r = 0; r < max_lanes; ++r) {
      const i64 row = first_row + lesser(lane + r, rows - 1);
      gather(weights_, row * columns_, columns_,
             by_.widen == nullptr ? bytes_of(memory_.row(0, r)) : memory_.spare_row());
      if (by_.widen != nullptr) convert_row(by_.widen, memory_.spare_row(), memory_.row(0, r));
      format_.load_qparams(row, {memory_.row(1, r), memory_.row(2, r), memory_.row(3, r)});
    }
    for (int array = 0; array < 4; ++array) {
      const i64 count = array == 0 ? columns_ : divide_up(columns_, format_.group_length);
      by_.transpose(bytes_of(memory_.row(array, 0)), 4 * memory_.pitch, bytes_of(memory_.columns[array] + lane),
                    4 * slab_rows, max_lanes, align_up(count, max_lanes), 4, /*exceeds_cache=*/false);
    }
  }

  void store_rows(i64 first_row, i64 rows, i64 lane) const {
    by_.transpose(bytes_of(memory_.columns[0] + lane), 4 * slab_rows, bytes_of(memory_.row(0, 0)), 4 * memory_.pitch,
                  memory_.padded, max_lanes, 4, /*exceeds_cache=*/false);
    for (i64 r = 0; r < lesser(max_lanes, rows - lane); ++r) {
      convert_row(by_.narrow, memory_.row(0, r), memory_.spare_row());
      format_.store_codes(first_row + lane + r, memory_.spare_row());
    }
  }

  /// Copies the part of the triangle that lies in the tile at row `i` and column `j`. The copy avoids the conflicts in
  /// L1 of rows that lie a power of two apart.
  void load_tile(i64 i, i64 j) const {
    const i64 width = lesser(tile_length, columns_ - j);
    const bool is_whole = i != j && width == tile_length;
    if (is_whole && factor_.across == 4) return by_.kernels->copy_tile(factor_.at(i, j), factor_.down, memory_.tile);
    if (is_whole && factor_.down == 4) {
      return by_.transpose(factor_.at(i, j), factor_.across, bytes_of(memory_.tile), 4 * tile_length, tile_length,
                           tile_length, 4, /*exceeds_cache=*/false);
    }
    if (width < tile_length) clear_bytes(memory_.tile, 4 * tile_words);
    for (i64 r = 0; r < lesser(tile_length, columns_ - i); ++r) {
      const i64 skipped = i == j ? r : 0;
      byte* const to = bytes_of(memory_.tile + r * tile_length + skipped);
      const byte* const from = factor_.at(i + r, j + skipped);
      factor_.across == 4 ? copy_bytes(to, from, 4 * (width - skipped))
                          : copy_strided(to, 4, from, factor_.across, width - skipped, 4);
    }
  }

  [[nodiscard]] next_tile tile_after(i64 i, i64 j) const {
    j += tile_length;
    if (j >= columns_) j = i += tile_length;
    // As a number, since the last one lies outside the factor.
    return {address_of(factor_.start) + static_cast<u64>(i * factor_.down + j * factor_.across),
            static_cast<u64>(factor_.across == 4 ? factor_.down : factor_.across)};
  }

  [[nodiscard]] bool take_all_steps(i64 rows) const {
    u32* const* const columns = memory_.columns;
    const slab work{rows,       columns[0],   memory_.sums,         memory_.errors, columns[1], columns[2],
                    columns[3], format_.book, format_.group_length, order_,         by_.round,  format_.rule};
    clear_bytes(memory_.sums, 4 * memory_.padded * slab_rows);
    bool is_finite = true;
    for (i64 i = 0; i < columns_; i += tile_length) {
      load_tile(i, i);
      is_finite = by_.kernels->take_steps(work, memory_.tile, i, lesser(tile_length, columns_ - i)) && is_finite;
      for (i64 j = i + tile_length; j < columns_; j += tile_length) {
        load_tile(i, j);
        by_.kernels->add_tile(work, memory_.tile, j, tile_after(i, j));
      }
    }
    return is_finite;
  }

  [[nodiscard]] FEWBITS_COLD task_result first_non_finite(i64 first_row) const {
    for (i64 r = 0;; ++r) {
      for (i64 j = 0; j < columns_; ++j) {
        if ((memory_.sums[j * slab_rows + r] & fp32_magnitude) > fp32_largest)
          return static_cast<u64>((first_row + r) * columns_ + order_[j]);
      }
    }
  }

  const layout& weights_;
  const sweeper& by_;
  const swept_format& format_;
  i64 columns_;
  triangle factor_;
  sweep_memory memory_;
  const i32* order_;
};

/// The first fault in the weights, or else in the factor. Either makes some corrected value NaN or infinite, so a call
/// that succeeds need not look for them.
FEWBITS_COLD inline status check_swept_values(const layout& weights, const element_type& type, const triangle& factor) {
  for (i64 position = 0; position < weights.count; ++position) {
    const byte* const at = byte_at(weights, row_cursor(weights, position).offset());
    if ((to_fp64(type.bits == 32 ? read_as<u32>(at) : read_as<u16>(at), type) & ~fp64_sign) >= fp64_infinity)
      return {errc::non_finite, static_cast<u64>(position)};
  }
  for (i64 i = 0; i < factor.size; ++i) {
    for (i64 j = i; j < factor.size; ++j) {
      if (!factor.is_valid_at(i, j)) return {errc::invalid_factor, static_cast<u64>(i * factor.size + j)};
    }
  }
  return {};
}

/// Sweeps the call's first tensor, whose elements are of `type`, after `take_order`.
inline status run_sweep(const general_path& path, const element_type& type, const checked_sweep& sweep,
                        const sweeper& by, const swept_format& format) {
  if (sweep.columns == 0) return {};
  const layout& weights = path.layouts[0];
  const triangle factor = triangle_of(sweep.factor, sweep.columns);
  bool has_diagonal = true;
  for (i64 j = 0; j < sweep.columns; ++j) has_diagonal = has_diagonal && factor.is_valid_at(j, j);
  if (!has_diagonal || sweep.rows == 0) return check_swept_values(weights, type, factor);
  const i64 room =
      sweep.workspace.count / static_cast<i64>(compensation_workspace_size(static_cast<u64>(sweep.columns)));
  const i64 task_rows = round_up(divide_up(sweep.rows, lesser(room, max_tasks)), slab_rows);
  const task_result found = run_tasks(path.threads, path.count, 0, sweep.rows, task_rows, [&](i64 begin, i64 end) {
    const slab_sweep sweep_slab(weights, sweep, by, format, begin / task_rows);
    task_result result = no_fault;
    for (i64 row = begin; row < end && result == no_fault; row += slab_rows)
      result = sweep_slab(row, lesser(slab_rows, end - row));
    return result;
  });
  if (found == no_fault) return {};
  FEWBITS_TRY(check_swept_values(weights, type, factor));
  return {errc::out_of_range, found};
}

}  // namespace
}  // namespace fewbits::detail
