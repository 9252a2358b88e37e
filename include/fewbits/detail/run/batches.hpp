// Measures a tensor a batch of groups at a time, so that their minima and maxima fit the stack.
#pragma once

#include "measure.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 max_batch_groups = 1024;

/// Cuts a grid into batches of consecutive groups, small enough to stay in the cache where the groups allow that.
class batching {
 public:
  FEWBITS_NOINLINE batching(const grid& groups, i64 count)
      : grid_(count == 0 ? flat_grid(groups.groups, 1) : groups), is_empty_(count == 0) {
    const i64 length = grid_.group_length;
    // Rows of a batch are at least a sixteenth of it, so that tall groups do not make them short.
    const i64 wanted =
        greater(thresholds.batch_length / (grid_.group_rows * length), divide_up(thresholds.batch_length / 16, length));
    // With a multiple of four, packed zero points start on a byte.
    size_ = lesser(align_up(wanted, wanted >= max_step ? max_step : 4), max_batch_groups);
    per_band_ = divide_up(grid_.row_groups, size_);
    bands_ = per_band_ == 1 ? size_ / grid_.row_groups : 1;
  }

  [[nodiscard]] i64 count() const { return divide_up(grid_.planes * grid_.plane_bands, bands_) * per_band_; }

  [[nodiscard]] FEWBITS_NOINLINE batch operator[](i64 index) const {
    const i64 band = index / per_band_ * bands_;
    const i64 end_band = lesser(band + bands_, grid_.planes * grid_.plane_bands);
    const i64 first = index % per_band_ * size_;
    const i64 across = lesser(size_, grid_.row_groups - first);
    const i64 column = first * grid_.group_length;
    return {band * grid_.row_groups + first,
            across * (end_band - band),
            row_of(band),
            is_empty_ ? 0 : row_of(end_band) - row_of(band),
            column,
            lesser(across * grid_.group_length, grid_.row_length - column)};
  }

  /// So many batches in a row cover consecutive positions.
  [[nodiscard]] i64 period() const { return grid_.group_rows == 1 ? 1 : per_band_; }

  /// The positions of the period that ends with batch `index`.
  [[nodiscard]] pass positions_up_to(i64 index) const {
    const batch last = (*this)[index];
    const i64 start = last.first_row * grid_.row_length;
    return {start + (period() == 1 ? last.first_column : 0),
            start + (last.rows - 1) * grid_.row_length + last.first_column + last.width};
  }

 private:
  [[nodiscard]] i64 row_of(i64 band) const {
    return band / grid_.plane_bands * grid_.plane_rows + band % grid_.plane_bands * grid_.group_rows;
  }

  grid grid_;
  bool is_empty_;
  i64 size_;
  i64 per_band_;
  i64 bands_;
};

/// Receives each batch's minima and maxima, perhaps on several threads at once.
using batch_sink = function_ref<task_result, const batch&, minmax_arrays>;
constexpr task_result saw_non_finite = 0;

/// Receives the positions of finished batches while they are still in the cache, and how many groups the sink has had.
using after_batch_function = function_ref<void, const pass&, i64>;

/// Threads take whole batches only if there are enough to keep them all busy.
constexpr i64 least_shared_batches = 16;

/// Shares one batch among the threads, which merge their results under a spin lock.
FEWBITS_NOINLINE inline void measure_on_threads(const measurement& input, const batch& part, minmax_arrays out) {
  byte lock = 0;
  const i64 count = part.rows * part.width;
  run_tasks(input.threads, count, 0, count, task_length(count, max_step), [&](i64 begin, i64 end) {
    minmax_buffer<max_batch_groups> own(part.groups);
    measure_part(input, part, begin, end, own.all());
    while (!replace_shared(lock, 0, 1)) {
    }
    merge_minmax(own.all(), part.groups, out);
    while (!replace_shared(lock, 1, 0)) {
    }
    return no_fault;
  });
}

/// Measures every batch, and gives it to `sink`. Returns the least of its results.
FEWBITS_NOINLINE inline task_result for_each_batch(const measurement& input, batch_sink sink,
                                                   const after_batch_function* after_batch = nullptr) {
  const batching batches(input.groups, input.values.count);
  const i64 count = batches.count();
  const i64 period = after_batch == nullptr ? 1 : batches.period();
  const bool shares_batches = count >= least_shared_batches;
  const auto measure_some = [&](i64 begin, i64 end) {
    task_result first = no_fault;
    for (i64 index = begin; index < end && first != saw_non_finite; ++index) {
      const batch part = batches[index];
      minmax_buffer<max_batch_groups> ranges(part.groups);
      if (!shares_batches && uses_threads(input.threads, part.rows * part.width)) {
        measure_on_threads(input, part, ranges.all());
      } else {
        measure_part(input, part, 0, part.rows * part.width, ranges.all());
      }
      first = lesser(first, sink(part, ranges.all()));
      if (after_batch != nullptr && first == no_fault && (index + 1) % period == 0)
        (*after_batch)(batches.positions_up_to(index), part.first_group + part.groups);
    }
    return first;
  };
  return run_tasks(input.threads, shares_batches ? input.values.count : 0, 0, count,
                   round_up(divide_up(count, max_tasks), period), measure_some);
}

/// Measures the call's input in whatever order suits its memory.
FEWBITS_NOINLINE inline task_result measure_input(const general_path& path, const grouping& by, grid groups,
                                                  measure_kernel* kernel, batch_sink sink) {
  if (path.strided.choose_order == nullptr)
    return for_each_batch({path.layouts[0], groups, kernel, path.threads}, sink);
  general_path alone = path;
  alone.operand_count = 1;
  alone.is_in_place = false;
  choose_order(alone, axis_order::any, &by, &groups);
  return for_each_batch({alone.layouts[0], groups, kernel, path.threads}, sink);
}

}  // namespace
}  // namespace fewbits::detail
