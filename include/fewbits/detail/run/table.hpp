// Brings scales and zero points of any type, layout and grouping into the form that the kernels read.
#pragma once

#include "../describe/schemes.hpp"
#include "direct.hpp"
#include "panels.hpp"

namespace fewbits::detail {
namespace {

/// The numbers of a `per_tensor` scheme.
struct single_source {
  entry_rule rule;
  float scale;
  i64 zero_point;
};

class single_table {
 public:
  FEWBITS_INLINE explicit single_table(const single_source& source)
      : factor_(strict::bits(source.scale)), zero_(static_cast<u32>(source.zero_point) - source.rule.bias) {
    const entry_rule& rule = source.rule;
    const u32 size = factor_ & fp32_magnitude;
    if (source.zero_point < rule.lowest_zero || source.zero_point > rule.highest_zero)
      outcome_ = errc::invalid_zero_point;
    if (rule.allows_zero && size == 0) {
      factor_ = factor_for_zero(rule.inverts);
    } else if (size > fp32_largest || size < rule.least_scale) {
      outcome_ = errc::invalid_scale;
    } else if (rule.inverts) {
      factor_ = strict::bits(strict::div(1.0F, source.scale));
    }
  }

  FEWBITS_INLINE status check() const { return outcome_; }
  FEWBITS_INLINE entries at(run& /*part*/) const { return {&factor_, &zero_, 0, 0, spread::aligned, true, {}}; }

 private:
  errc outcome_ = errc::ok;
  u32 factor_;
  u32 zero_;
};

struct array_source {
  entry_rule rule;
  checked_scheme scheme;
  loading_kernel* load_scales;
  loading_kernel* load_zero_points;
  bool may_hold_bad_zeros;  // their type has numbers that are no codes
};

/// Fills `count` entries from one array, and returns how many are valid before the first that is not.
FEWBITS_NOINLINE inline i64 load_entries(const layout& array, i64 first, i64 count, u32* out, loading_kernel* kernel,
                                         const entry_rule& rule) {
  constexpr i64 capacity = 2 * max_tile;
  alignas(cache_line) byte buffer[8 * capacity];
  const i64 unit = array.bits < 8 ? max_tile : max_lanes;
  for (i64 done = 0; done < count;) {
    const contiguous part = read_some(array, first + done, count - done, unit, {buffer, capacity});
    const i64 valid = kernel(part.start, out + done, align_up(part.length, unit), rule);
    if (FEWBITS_RARELY(valid < part.length)) return done + valid;
    done += part.length;
  }
  return count;
}

/// The entries of a run that starts `offset` elements into a row of groups.
FEWBITS_INLINE entries entries_from(const u32* factors, const u32* zeros, i64 offset, i64 length, u64 step) {
  FEWBITS_ASSERT(length == 1 || length >= shortest_ragged_group);
  if (length == 1) return {factors + offset, zeros + offset, 0, step, spread::each, false, cycle_of(0, 1 << 16)};
  const bool is_aligned = step == 0 || (length | offset) % max_lanes == 0;
  return {factors,
          zeros,
          static_cast<u64>(offset) * step,
          step,
          is_aligned ? spread::aligned : spread::ragged,
          step == 0 || (length | offset) % max_tile == 0,
          {}};
}

/// Keeps a window of consecutive groups' entries, which kernels read directly while they stay inside one row of the
/// grid. Everywhere else it spells the entries out, one for each element.
class windowed_table {
 public:
  /// A grid mostly needs either the window or the spelled entries. That one gets `size` entries, and the other these.
  static constexpr i64 minor_size = 2 * max_tile;

  /// Kernels read and write up to a tile past the last entry, and a repeated row has a tile more.
  static constexpr i64 column_words(i64 size) { return size + minor_size + 3 * max_tile; }

  FEWBITS_INLINE windowed_table(const array_source& source, u32* storage, i64 size)
      : source_(source),
        grid_(source.scheme.groups),
        repeats_(is_worth_repeating(grid_, size)),
        is_stepped_((grid_.group_length == 1 || grid_.group_length >= shortest_ragged_group) &&
                    (grid_.row_length >= shortest_own_row || is_flat(grid_))),
        capacity_(is_stepped_ && !repeats_ ? size : minor_size),
        spelled_capacity_(size + minor_size - capacity_),
        window_{storage, storage + column_words(size)},
        spelled_{window_[0] + capacity_ + max_tile, window_[1] + capacity_ + max_tile},
        columns_(source.rule.lowest_zero != source.rule.highest_zero ? 2 : 1),
        step_(step_for(grid_.group_length)) {}

  /// Checks every parameter by loading it. If they all fit the window, they are not read again.
  FEWBITS_NOINLINE status check() {
    const checked_scheme& scheme = source_.scheme;
    const bool all_fit = grid_.groups <= capacity_;
    entry_rule rule = source_.rule;
    rule.inverts = rule.inverts && all_fit;
    for (int c = 0; c < (scheme.has_zero_points && (all_fit || source_.may_hold_bad_zeros) ? 2 : 1); ++c) {
      for (i64 first = 0; first < grid_.groups; first += capacity_) {
        const i64 count = lesser(capacity_, grid_.groups - first);
        const i64 valid = load_column(c, first, count, rule);
        if (valid < count)
          return {c == 0 ? errc::invalid_scale : errc::invalid_zero_point, static_cast<u64>(first + valid)};
      }
    }
    if (all_fit) now_holds(grid_.groups);
    return {};
  }

  /// The run's entries. Lowers its count to those at hand.
  FEWBITS_NOINLINE entries at(run& part) {
    stay_consecutive(part);
    const grid_place place = place_in(grid_, part.position);
    ahead_ = part.horizon - part.position;
    const i64 usable = lesser(part.count, ahead_);
    if (repeats_) {
      const i64 same = lesser(usable, place.band_rows * grid_.row_length - place.column);
      if (same >= max_tile) return repeated(part, place, same);
    }
    if (is_stepped_) {
      const i64 group = place.column < grid_.group_length ? 0 : place.column / grid_.group_length;
      const i64 offset = place.column - group * grid_.group_length;
      const i64 count = held_from(place.first_group + group, offset, lesser(usable, grid_.row_length - place.column));
      if (count > 0) {
        part.count = count;
        const i64 entry = place.first_group + group - first_;
        return entries_from(window_[0] + entry, window_[1] + entry, offset, grid_.group_length, step_);
      }
    }
    part.count = is_stepped_ ? max_tile : lesser(part.count, spelled_capacity_);
    spell(part.position, lesser(part.count, ahead_));
    repeated_group_ = -1;
    return spelled();
  }

 private:
  /// A row of whole tiles with an entry for each element is spelled out in the window already, so copying it pays only
  /// if many share it.
  FEWBITS_INLINE static bool is_worth_repeating(const grid& groups, i64 size) {
    const bool is_spelled = groups.group_length == 1 && groups.row_length % max_tile == 0 && groups.group_rows < 16;
    return groups.group_rows > 1 && groups.row_length <= (is_spelled ? size / 2 : size);
  }

  [[nodiscard]] FEWBITS_INLINE entries spelled() const {
    return entries_from(spelled_[0], spelled_[1], 0, 1, step_for(1));
  }

  /// Rows that share their groups are spelled out once, with a tile more for tiles that start late in a row.
  FEWBITS_INLINE entries repeated(run& part, const grid_place& place, i64 count) {
    const i64 row = grid_.row_length;
    if (repeated_group_ != place.first_group) {
      repeated_group_ = place.first_group;
      // Rows that together are whole vectors keep the loads of entries aligned.
      for (period_ = row; period_ % max_lanes != 0 && 2 * period_ <= lesser(spelled_capacity_, count / 8);)
        period_ *= 2;
      period_ = greater<i64>(period_, 2);
      spell_in_row(place.first_group, 0, row, 0);
      repeat(0, row, period_ + max_tile);
    }
    part.count = align_down(lesser(count, longest_stepped_run), max_tile);
    entries found = spelled();
    found.columns = cycle_of(place.column, period_);
    return found;
  }

  /// How many of `count` elements from `offset` in `group`, in whole tiles, the window can serve. It moves if need be.
  FEWBITS_INLINE i64 held_from(i64 group, i64 offset, i64 count) {
    if (count < max_tile) return 0;
    const i64 length = grid_.group_length;
    if (group < first_ || (first_ + held_ - group) * length < offset + max_tile) load(group);
    const i64 reach = step_ == 0 ? length : lesser((first_ + held_ - group) * length, longest_stepped_run);
    return align_down(lesser(count, reach - offset), max_tile);
  }

  FEWBITS_INLINE i64 load_column(int c, i64 first, i64 count, const entry_rule& rule) {
    return c == 0 ? load_entries(source_.scheme.scales, first, count, window_[0], source_.load_scales, rule)
                  : load_entries(source_.scheme.zero_points, first, count, window_[1], source_.load_zero_points, rule);
  }

  FEWBITS_NOINLINE void load(i64 group) {
    const i64 count =
        lesser(lesser(capacity_, grid_.groups - group), align_up(ahead_ / grid_.group_length + 2, max_tile));
    for (int c = 0; c < (source_.scheme.has_zero_points ? columns_ : 1); ++c)
      load_column(c, group, count, source_.rule);
    first_ = group;
    now_holds(count);
  }

  FEWBITS_INLINE void now_holds(i64 count) {
    held_ = count;
    if (source_.scheme.has_zero_points || columns_ == 1 || count <= constant_zeros_) return;
    fill(window_[1], 0 - source_.rule.bias, constant_zeros_ = count);
  }

  /// May write three entries too many.
  FEWBITS_INLINE static void fill(u32* to, u32 entry, i64 count) {
    const u32 four[] = {entry, entry, entry, entry};
    for (i64 i = 0; i < count; i += 4) copy_bytes(to + i, four, sizeof four);
  }

  FEWBITS_NOINLINE void spell_in_row(i64 first_group, i64 column, i64 count, i64 offset) {
    const i64 length = grid_.group_length;
    i64 group = first_group + column / length;
    i64 left = length - column % length;
    for (const i64 end = offset + count; offset < end; left = length) {
      if (group < first_ || group >= first_ + held_) load(group);
      const i64 groups = left == length && length < shortest_ragged_group
                             ? clamped<i64>((end - offset) / length, 1, first_ + held_ - group)
                             : 1;
      const i64 taken = lesser(groups * left, end - offset);
      for (int c = 0; c < columns_; ++c) {
        const u32* const entry = window_[c] + (group - first_);
        u32* const to = spelled_[c] + offset;
        if (length == 1) {
          copy_bytes(to, entry, 4 * taken);
        } else if (groups == 1) {
          fill(to, *entry, taken);
        } else {
          // Each store of four runs on into the next group, which then overwrites it.
          FEWBITS_UNROLL
          for (i64 k = 0; k < groups; ++k) fill(to + k * length, entry[k], 4);
        }
      }
      group += groups;
      offset += taken;
    }
  }

  /// Extends the `length` spelled entries from `offset` to `count`, with copies of them.
  FEWBITS_NOINLINE void repeat(i64 offset, i64 length, i64 count) {
    for (i64 copied = length; copied < count; copied *= 2) {
      for (int c = 0; c < columns_; ++c)
        copy_bytes(spelled_[c] + offset + copied, spelled_[c] + offset, 4 * lesser(copied, count - copied));
    }
  }

  /// Spells out the entries of `count` elements, and harmless ones for the rest of their last tile.
  FEWBITS_NOINLINE void spell(i64 position, i64 count) {
    FEWBITS_ASSERT(count <= spelled_capacity_ + max_tile);
    for (i64 done = 0; done < count;) {
      const grid_place place = place_in(grid_, position + done);
      const i64 whole_rows = place.column == 0 ? place.band_rows : 1;
      const i64 same = lesser(count - done, whole_rows * grid_.row_length - place.column);
      spell_in_row(place.first_group, place.column, lesser(same, grid_.row_length), done);
      repeat(done, grid_.row_length, same);
      done += same;
    }
    for (int c = 0; c < columns_; ++c) fill(spelled_[c] + count, spelled_[c][0], align_up(count, max_tile) - count);
  }

  const array_source& source_;
  const grid& grid_;
  const bool repeats_;
  const bool is_stepped_;
  const i64 capacity_;
  const i64 spelled_capacity_;
  u32* const window_[2];  // factors, then zeros
  u32* const spelled_[2];
  const int columns_;  // float codes have no zeros
  const u64 step_;
  i64 first_ = 0;
  i64 held_ = 0;
  i64 ahead_ = 0;
  i64 constant_zeros_ = 0;
  i64 repeated_group_ = -1;
  i64 period_ = 0;
};

/// `Window` entries, on the stack. Operations that need two tables take smaller ones.
template <i64 Window>
class array_table : public windowed_table {
 public:
  FEWBITS_INLINE explicit array_table(const array_source& source) : windowed_table(source, storage_, Window) {}

 private:
  alignas(cache_line) u32 storage_[2 * column_words(Window)];
};

// With a panel and draws beside them, these keep the stack under 48 KiB.
constexpr i64 full_window = 1024;
constexpr i64 small_window = 256;

/// These two are in book_table.hpp.
struct book_source;
template <i64 Window>
class book_table;

template <class Source, i64 Window>
using table_for = std::conditional_t<
    std::is_same_v<Source, single_source>, single_table,
    std::conditional_t<std::is_same_v<Source, book_source>, book_table<Window>, array_table<Window>>>;

FEWBITS_INLINE status use_strips(direct& /*work*/, i64 /*row*/, i64 /*width*/) { return declined; }

FEWBITS_INLINE status use_strips(job& work, i64 row, i64 width) {
  work.strip_row = row;
  work.strip_width = width;
  if (work.traverse == walk) use_panels(work, row);
  return {};
}

/// Suits the order of the work to a table.
template <class Route, class Source>
FEWBITS_INLINE status arrange(Route& work, bool may_permute, Source& source, i64 window) {
  if constexpr (std::is_same_v<Source, single_source>) {
    arrange(work, may_permute);
  } else {
    grid& groups = source.scheme.groups;
    arrange(work, may_permute, &source.scheme.by, &groups);
    if (groups.group_length % max_lanes == 0) work.quantum = max_lanes;
    if (groups.group_length == 1 && groups.group_rows > 1 && groups.row_length > window)
      return use_strips(work, groups.row_length, window);
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail
