// Finds the extremes of a tensor's groups, a batch of groups at a time.
#pragma once

#include "../describe/groups.hpp"
#include "tasks.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 max_batch_groups = 1024;

template <i64 Capacity>
class extremes_buffer {
 public:
  /// Starts `count` groups with nothing seen.
  explicit extremes_buffer(i64 count) {
    constexpr u32 negative_zeros[] = {fp32_sign, fp32_sign, fp32_sign, fp32_sign};
    const i64 padded = align_up(count, widest_lanes) + widest_lanes;
    for (i64 i = 0; i < padded; i += 4) copy_bytes(lows_ + i, negative_zeros, sizeof negative_zeros);
    clear_bytes(highs_, 4 * padded);
  }

  extremes all() { return {lows_, highs_}; }

 private:
  alignas(cache_line) u32 lows_[Capacity + 2 * widest_lanes];
  alignas(cache_line) u32 highs_[Capacity + 2 * widest_lanes];
};

FEWBITS_INLINE extremes from_group(extremes ranges, i64 group) { return {ranges.lows + group, ranges.highs + group}; }

inline void merge_extremes(extremes from, i64 count, extremes into) {
  for (i64 i = 0; i < count; ++i) {
    into.lows[i] = greater(into.lows[i], from.lows[i]);
    into.highs[i] = greater(into.highs[i], from.highs[i]);
  }
}

struct measurement {
  const layout* values;
  grid groups;
  measure_kernel* kernel;
  isa set;
  executor threads;
  bool reports_non_finite;
};

/// Measures `count` elements in groups of `length`, of which the first has had `phase` elements already.
FEWBITS_NOINLINE inline void measure_span(const measurement& task, i64 position, i64 count, i64 length, i64 phase,
                                          extremes out) {
  constexpr i64 capacity = 512;
  alignas(cache_line) byte buffer[8 * (capacity + widest_lanes)];
  const layout& values = *task.values;
  while (count > 0) {
    // The kernel may read a vector past a short group.
    span part = span_at(values, position);
    const bool is_whole = length >= widest_lanes && phase == 0 && part.length >= count && count % length == 0;
    const i64 direct = is_whole ? count : part.length - widest_lanes;
    if (direct >= lesser(count, granule)) {
      part.length = lesser(count, direct);
    } else {
      const bool is_row_end = part.length > 0 && row_length(values) >= capacity;
      part = {buffer, lesser(count, is_row_end ? part.length : capacity)};
      gather(values, position, part.length, buffer);
    }
    position += part.length;
    count -= part.length;
    while (part.length > 0) {
      const i64 taken = lesser(part.length, length - phase);
      const i64 groups = taken == length ? part.length / length : 1;
      task.kernel(part.start, groups, taken, out);
      part = {part.start + groups * taken * (values.bits / 8), part.length - groups * taken};
      phase = phase + taken == length ? 0 : phase + taken;
      if (phase == 0) out = from_group(out, groups);
    }
  }
}

/// Measures short rows that share their groups as fewer, longer ones, and folds those.
FEWBITS_NOINLINE inline void measure_short_rows(const measurement& task, i64 position, i64 rows, extremes out) {
  constexpr i64 capacity = 512;
  const grid& groups = task.groups;
  i64 joined = clamped<i64>(rows / 4, 1, capacity / groups.row_groups);
  if (joined > widest_lanes) joined = align_down(joined, widest_lanes);
  extremes_buffer<capacity> wide(joined * groups.row_groups);
  for (i64 row = 0; row < rows; row += joined) {
    measure_span(task, position + row * groups.row_length, lesser(joined, rows - row) * groups.row_length,
                 groups.group_length, 0, wide.all());
  }
  for (i64 row = 0; row < joined; ++row)
    merge_extremes(from_group(wide.all(), row * groups.row_groups), groups.row_groups, out);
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
FEWBITS_NOINLINE inline void measure_part(const measurement& task, const batch& part, i64 begin, i64 end,
                                          extremes out) {
  const grid& groups = task.groups;
  const i64 length = groups.group_length;
  const bool has_short_rows = groups.row_length < 2 * shortest_direct_row && groups.row_length % length == 0;
  while (begin < end) {
    const i64 position =
        (part.first_row + begin / part.width) * groups.row_length + part.first_column + begin % part.width;
    const grid_place place = place_in(groups, position);
    const extremes first = from_group(out, place.first_group + place.column / length - part.first_group);
    const i64 rows = has_short_rows && place.column == 0 ? lesser(place.band_rows, (end - begin) / part.width) : 0;
    const i64 count = rows >= 8 ? rows * part.width : lesser(end - begin, part.width - begin % part.width);
    if (rows >= 8) {
      measure_short_rows(task, position, rows, first);
    } else {
      measure_span(task, position, count, length, place.column % length, first);
    }
    begin += count;
  }
}

/// Cuts a grid into batches that stay in the cache, where its groups allow that.
class batching {
 public:
  batching(const grid& groups, i64 count) : grid_(groups), is_empty_(count == 0) {
    constexpr i64 wanted_elements = 16384;
    constexpr i64 least_width = 1024;
    if (is_empty_) grid_ = make_grid(1, 1, groups.groups, 1, 1);
    const i64 wanted =
        greater(wanted_elements / (grid_.group_rows * grid_.group_length), divide_up(least_width, grid_.group_length));
    // With a multiple of four, packed codes and zero points start on a byte.
    size_ = lesser(align_up(wanted, wanted >= granule ? granule : 4), max_batch_groups);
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

/// Threads take whole batches only if there are enough to keep them all busy.
constexpr i64 least_shared_batches = 16;

FEWBITS_NOINLINE inline void measure_on_threads(const measurement& task, const batch& part, extremes out) {
  byte lock = 0;
  const i64 count = part.rows * part.width;
  share_out(task.threads, 0, count, share_of(count, granule), [&](i64 begin, i64 end) {
    extremes_buffer<max_batch_groups> own(part.groups);
    measure_part(task, part, begin, end, own.all());
    while (!replace_shared(lock, 0, 1)) {
    }
    merge_extremes(own.all(), part.groups, out);
    while (!replace_shared(lock, 1, 0)) {
    }
    return no_fault;
  });
}

/// Receives each batch's extremes, perhaps on several threads at once. Verdicts must be above `saw_non_finite`.
struct batch_sink {
  verdict (*function)(const void* context, const batch& part, extremes ranges);
  const void* context;
};

constexpr verdict saw_non_finite = 0;

FEWBITS_NOINLINE inline verdict measure_batches(const measurement& task, batch_sink sink) {
  const batching batches(task.groups, task.values->count);
  const i64 count = batches.count();
  const bool shares_batches = uses_threads(task.threads, task.values->count) && count >= least_shared_batches;
  const auto measure_some = [&](i64 begin, i64 end) {
    verdict least = no_fault;
    for (i64 index = begin; index < end; ++index) {
      const batch part = batches[index];
      extremes_buffer<max_batch_groups> ranges(part.groups);
      if (!shares_batches && uses_threads(task.threads, part.rows * part.width)) {
        measure_on_threads(task, part, ranges.all());
      } else {
        measure_part(task, part, 0, part.rows * part.width, ranges.all());
      }
      if (task.reports_non_finite && FEWBITS_KERNEL(task.set, any_peak_above)(ranges.all(), part.groups, fp32_largest))
        return saw_non_finite;
      least = lesser(least, sink.function(sink.context, part, ranges.all()));
    }
    return least;
  };
  return shares_batches ? share_out(task.threads, 0, count, divide_up(count, max_tasks), measure_some)
                        : measure_some(0, count);
}

/// Calls `sink(batch, extremes)` for each batch.
template <class Sink>
verdict measure_into(const measurement& task, const Sink& sink) {
  const auto call = [](const void* context, const batch& part, extremes ranges) {
    return (*static_cast<const Sink*>(context))(part, ranges);
  };
  return measure_batches(task, {call, &sink});
}

/// The first NaN or infinity of a tensor that has one, in the order of `source`.
FEWBITS_COLD inline status find_non_finite(measurement task, const tensor& source) {
  layout values;
  static_cast<void>(check_tensor(source, false, values));
  task.values = &values;
  const i64 index = first_fault(values.count, [&](i64 begin, i64 end) {
    extremes_buffer<widest_lanes> range(1);
    measure_span(task, begin, end - begin, end - begin, 0, range.all());
    return scalar::any_peak_above(range.all(), 1, fp32_largest);
  });
  return non_finite_at(values, index);
}

/// The measurement of a job's first tensor. `MaySkip` says that the call has the `non_finite` option.
template <class In, bool MaySkip>
measurement measurement_of(const job& work, const grid& groups, non_finite handling) {
  measure_kernel* kernel = FEWBITS_KERNEL(work.set, measure<In, false>);
  if (MaySkip && handling == non_finite::skip) kernel = FEWBITS_KERNEL(work.set, measure<In, MaySkip>);
  return {&work.layouts[0], groups, kernel, work.set, work.threads, handling == non_finite::error};
}

/// Views a job's ranges as pairs of floats, to be measured again.
FEWBITS_NOINLINE inline void view_as_floats(layout& ranges) {
  const layout pairs = ranges;
  make_dense(ranges, pairs.data, 2 * pairs.first, 32, 1);
  for (int d = 0; d < pairs.rank; ++d) add_dimension(ranges, pairs.shape[d], 2 * pairs.strides[d]);
  add_dimension(ranges, 2, 1);
}

}  // namespace
}  // namespace fewbits::detail
