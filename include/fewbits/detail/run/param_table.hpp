// Brings scales and zero points of any type, layout and grouping into the form that the kernels read.
#pragma once

#include "../describe/schemes.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

/// Elements, in whole granules, whose parameters one kernel call can find.
struct segment {
  spread kind;
  param_run params;
  i64 count;
};

/// The table of a `per_tensor` scheme.
class uniform_table {
 public:
  struct source {
    u32 factor;
    u32 zero;
  };

  explicit uniform_table(const source& given) : source_(given) {}

  [[nodiscard]] FEWBITS_INLINE segment next(i64 /*position*/, i64 limit, i64 /*horizon*/) const {
    return {spread::uniform, {&source_.factor, &source_.zero, 0, 0}, limit};
  }

 private:
  source source_;
};

struct table_source {
  checked_scheme scheme;
  i64 (*prepare_scales)(const byte*, u32*, i64, scale_rule);
  i64 (*prepare_zero_points)(const byte*, u32*, i64, zero_point_rule);
  scale_rule scales;
  zero_point_rule zero_points;
  bool has_zeros;  // float codes have none
};

/// Prepares `count` entries of one array, and returns how many are valid before the first that is not.
template <class Rule>
FEWBITS_NOINLINE i64 prepare_entries(const layout& array, i64 first, i64 count, u32* out,
                                     i64 (*kernel)(const byte*, u32*, i64, Rule), const Rule& rule) {
  constexpr i64 capacity = 2 * granule;
  alignas(cache_line) byte buffer[8 * capacity];
  for (i64 done = 0; done < count;) {
    const span part = read_some(array, first + done, count - done, buffer, capacity);
    const i64 valid =
        kernel(part.start, out + done, align_up(part.length, array.bits < 8 ? granule : widest_lanes), rule);
    if (FEWBITS_RARELY(valid < part.length)) return done + valid;
    done += part.length;
  }
  return count;
}

template <class Rule>
status check_entries(const layout& array, i64 (*kernel)(const byte*, u32*, i64, Rule), const Rule& rule, errc fault) {
  constexpr i64 capacity = 1024;
  alignas(cache_line) u32 scratch[capacity];
  for (i64 first = 0; first < array.count; first += capacity) {
    const i64 count = lesser(capacity, array.count - first);
    const i64 valid = prepare_entries(array, first, count, scratch, kernel, rule);
    if (valid < count) return {fault, static_cast<u64>(first + valid)};
  }
  return {};
}

FEWBITS_NOINLINE inline status check_parameters(const table_source& source) {
  scale_rule rule = source.scales;
  rule.inverts = false;
  FEWBITS_TRY(check_entries(source.scheme.scales, source.prepare_scales, rule, errc::invalid_scale));
  if (!source.scheme.has_zero_points) return {};
  return check_entries(source.scheme.zero_points, source.prepare_zero_points, source.zero_points,
                       errc::invalid_zero_point);
}

/// Keeps a window of consecutive groups' entries, which kernels read directly while they stay inside one row of the
/// grid. Everywhere else it spells the entries out, one for each element.
class table_logic {
 public:
  /// Kernels read and write past the last entry.
  static constexpr i64 padding = granule;

  static constexpr i64 words_for(i64 window) { return 2 * (3 * window + 2 * padding); }

  table_logic(const table_source& source, u32* storage, i64 window)
      : source_(source),
        grid_(source.scheme.groups),
        window_{storage, storage + window + padding},
        spelled_{storage + 2 * (window + padding), storage + 4 * window + 3 * padding},
        capacity_(window),
        columns_(source.has_zeros ? 2 : 1),
        last_group_(grid_.groups),
        step_(static_cast<u64>(divide_up(i64{1} << 32, grid_.group_length))) {}

  /// Groups from this one on are not chosen yet.
  void stop_at(i64 group) { last_group_ = group; }

  FEWBITS_NOINLINE segment next(i64 position, i64 limit, i64 horizon) {
    const grid_place place = place_in(grid_, position);
    const i64 length = grid_.group_length;
    const i64 usable = lesser(limit, horizon - position);
    ahead_ = horizon - position;
    if (grid_.group_rows > 1 && grid_.row_length <= capacity_) {
      const i64 same = lesser(usable, place.band_rows * grid_.row_length - place.column);
      if (same >= granule) return repeated(position, place, same);
    }
    const bool is_direct = grid_.row_length >= shortest_direct_row && (length == 1 || length >= shortest_ragged_group);
    if (is_direct && lesser(usable, grid_.row_length - place.column) >= granule) {
      const segment part = in_row(place, lesser(usable, grid_.row_length - place.column));
      if (part.count > 0) return part;
    }
    const i64 count = is_direct ? granule : lesser(limit, 2 * capacity_);
    spell(position, lesser(count, ahead_));
    repeated_group_ = -1;
    return spelled_from(0, count);
  }

 private:
  /// Past these, `param_run`'s fixed point would drift into the next group.
  static constexpr i64 longest_stepped_group = 8192;
  static constexpr i64 longest_stepped_run = i64{1} << 18;

  [[nodiscard]] FEWBITS_INLINE segment spelled_from(i64 offset, i64 count) const {
    return {spread::each, {spelled_[0] + offset, spelled_[1] + offset, 0, u64{1} << 32}, align_down(count, granule)};
  }

  /// Short rows that share their groups are spelled out once.
  FEWBITS_INLINE segment repeated(i64 position, const grid_place& place, i64 count) {
    if (repeated_group_ != place.first_group || repeated_length_ < place.column + granule) {
      repeated_group_ = place.first_group;
      repeated_length_ = lesser(lesser(2 * capacity_, place.band_rows * grid_.row_length), place.column + ahead_);
      spell(position - place.column, repeated_length_);
    }
    return spelled_from(place.column, lesser(count, repeated_length_ - place.column));
  }

  FEWBITS_INLINE segment in_row(const grid_place& place, i64 count) {
    const i64 length = grid_.group_length;
    const i64 group = place.first_group + place.column / length;
    const i64 phase = place.column % length;
    const bool is_stepped = length <= longest_stepped_group;
    const i64 held = hold(group, is_stepped ? (phase + granule - 1) / length + 1 : 1);
    count = lesser(count, is_stepped ? lesser(held * length - phase, longest_stepped_run) : length - phase);
    const u64 step = is_stepped ? step_ : 0;
    const bool is_aligned = !is_stepped || (length | phase) % widest_lanes == 0;
    return {length == 1  ? spread::each
            : is_aligned ? spread::aligned
                         : spread::ragged,
            {window_[0] + (group - first_), window_[1] + (group - first_), static_cast<u64>(phase) * step, step},
            align_down(count, granule)};
  }

  /// Makes the window hold `needed` entries from `group`, and returns how many it does.
  FEWBITS_INLINE i64 hold(i64 group, i64 needed) {
    if (group < first_ || group + needed > first_ + held_) load(group);
    return first_ + held_ - group;
  }

  FEWBITS_NOINLINE void load(i64 group) {
    first_ = group;
    held_ = lesser(lesser(capacity_, last_group_ - group), align_up(ahead_ / grid_.group_length + 2, granule));
    const checked_scheme& scheme = source_.scheme;
    prepare_entries(scheme.scales, group, held_, window_[0], source_.prepare_scales, source_.scales);
    if (!source_.has_zeros) return;
    if (scheme.has_zero_points) {
      prepare_entries(scheme.zero_points, group, held_, window_[1], source_.prepare_zero_points, source_.zero_points);
    } else if (held_ > constant_zeros_) {
      fill(window_[1], 0 - source_.zero_points.bias, constant_zeros_ = held_);
    }
  }

  /// May write three entries too many.
  FEWBITS_INLINE static void fill(u32* to, u32 entry, i64 count) {
    const u32 entries[] = {entry, entry, entry, entry};
    for (i64 i = 0; i < count; i += 4) copy_bytes(to + i, entries, sizeof entries);
  }

  FEWBITS_NOINLINE void spell_in_row(i64 first_group, i64 column, i64 count, i64 offset) {
    const i64 length = grid_.group_length;
    i64 group = first_group + column / length;
    i64 left = length - column % length;
    for (const i64 end = offset + count; offset < end; left = length) {
      const i64 held = hold(group, 1);
      const i64 taken = lesser(length == 1 ? held : left, end - offset);
      for (int c = 0; c < columns_; ++c) {
        const u32* entry = window_[c] + (group - first_);
        if (length == 1) {
          copy_bytes(spelled_[c] + offset, entry, 4 * taken);
        } else {
          fill(spelled_[c] + offset, *entry, taken);
        }
      }
      group += length == 1 ? taken : 1;
      offset += taken;
    }
  }

  /// Spells out the entries of `count` elements, and harmless ones for the rest of their last granule.
  FEWBITS_NOINLINE void spell(i64 position, i64 count) {
    for (i64 done = 0; done < count;) {
      const grid_place place = place_in(grid_, position + done);
      const i64 whole_rows = place.column == 0 ? place.band_rows : 1;
      const i64 same = lesser(count - done, whole_rows * grid_.row_length - place.column);
      spell_in_row(place.first_group, place.column, lesser(same, grid_.row_length), done);
      for (i64 copied = grid_.row_length; copied < same; copied *= 2) {
        for (int c = 0; c < columns_; ++c) {
          copy_bytes(spelled_[c] + done + copied, spelled_[c] + done, 4 * lesser(copied, same - copied));
        }
      }
      done += same;
    }
    for (int c = 0; c < columns_; ++c) fill(spelled_[c] + count, spelled_[c][0], align_up(count, granule) - count);
  }

  const table_source& source_;
  const grid& grid_;
  u32* const window_[2];  // factors, then zeros
  u32* const spelled_[2];
  const i64 capacity_;
  const int columns_;
  i64 last_group_;
  const u64 step_;
  i64 first_ = 0;
  i64 held_ = 0;
  i64 ahead_ = 0;
  i64 constant_zeros_ = 0;
  i64 repeated_group_ = -1;
  i64 repeated_length_ = 0;
};

/// `Window` entries, on the stack. Operations that need two tables take smaller ones.
template <i64 Window>
class param_table : public table_logic {
 public:
  using source = table_source;

  explicit param_table(const table_source& given) : table_logic(given, storage_, Window) {}

 private:
  alignas(cache_line) u32 storage_[words_for(Window)];
};

constexpr i64 full_window = 1024;
constexpr i64 half_window = 512;

}  // namespace
}  // namespace fewbits::detail
