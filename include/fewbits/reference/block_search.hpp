// The reference encoder with importance: fewbits' own search for the block with the least weighted error.
#pragma once

#include <initializer_list>

#include "block_layouts.hpp"

namespace fewbits::detail::spec {
namespace {

/// One group's values, with their importance scaled so that the largest is 1.
class weighted_group {
 public:
  real largest_weight = 0x1p-126F;

  weighted_group() = default;

  weighted_group(const block_kind& kind, const real* x, const real* importance) : kind_(kind), x_(x) {
    for (int i = 0; i < kind.group_length; ++i) largest_weight = greater(largest_weight, importance[i]);
    for (int i = 0; i < kind.group_length; ++i)
      weights_[i] = greater<real>(importance[i] * (1 / largest_weight), 0x1p-16F);
  }

  [[nodiscard]] int code(line fit, int i) const {
    const real v = fit.scale.inverse() * (x_[i] - fit.offset);
    if (kind_.has_table()) return strict::is_nan(v.value) ? 1 : kind_.table_code(v);
    return nearest_between(v, lowest_level(), kind_.level(kind_.highest_code())) - kind_.lowest_level;
  }

  /// The sum of `term(weight, level, x, residual)` with each element at its nearest level.
  template <class Term>
  [[nodiscard]] real sum(line fit, Term term) const {
    real total;
    for (int i = 0; i < kind_.group_length; ++i) {
      const real level = kind_.level(code(fit, i));
      total += term(weights_[i], level, x_[i], x_[i] - fit.offset - fit.scale * level);
    }
    return total;
  }

  [[nodiscard]] real error(line fit) const {
    return sum(fit, [](real w, real /*level*/, real /*x*/, real residual) { return residual * residual * w; });
  }

  /// Starts a least-squares fit from each point of a search grid, and returns the best, or the baseline from the
  /// group's range if that is no worse.
  [[nodiscard]] line fit() const {
    real low, width = signed_absmax_of(x_, kind_.group_length);
    if (kind_.sets() == 2) {
      low = min_of(x_, kind_.group_length);
      if (kind_.groups() > 1 && low > 0) low = 0;
      width = max_of(x_, kind_.group_length) - low;
    }
    const line baseline{width / (kind_.sets() == 2 ? kind_.highest_code() : lowest_level()), low};
    candidate best{baseline, 0};
    const auto offer = [&](line start) {
      const candidate found = least_squares(start);
      if (found.gain > best.gain) best = found;
    };
    if (kind_.sets() == 2) {
      const int ways = kind_.groups() > 1 ? 3 : 5;
      const auto beyond = [&](int way) { return ways == 3 ? -0.5F + real(0.55F) * way : -0.6F + real(0.35F) * way; };
      for (int k = 0; k < ways * ways; ++k) {
        const real scale = width / (kind_.highest_code() + (beyond(k / ways) + beyond(k % ways)));
        offer({scale, low + scale * beyond(k / ways)});
      }
    } else if (kind_.has_table()) {
      for (const int place : {-111, -119, -127, -135, -143, 97, 105, 113, 121, 129}) offer({width / place, 0});
    } else {
      for (int k = 0; k < 16; ++k)
        offer({width / (lowest_level() - (kind_.code_bits <= 4 ? real(k - 7) / 4 : real(3 * k - 32) / 8)), 0});
    }
    offer(best.fit);
    return error(best.fit) < error(baseline) ? best.fit : baseline;
  }

 private:
  struct candidate {
    line fit;
    real gain;
  };

  [[nodiscard]] int lowest_level() const { return greater(kind_.lowest_level, -127); }

  [[nodiscard]] candidate least_squares(line start) const {
    real total, total_x, total_level, cross, square;
    for (int i = 0; i < kind_.group_length; ++i) {
      const real weighted = weights_[i] * kind_.level(code(start, i));
      total += weights_[i];
      total_x += weights_[i] * x_[i];
      total_level += weighted;
      cross += weighted * x_[i];
      square += weighted * kind_.level(code(start, i));
    }
    line fit{cross / square, 0};
    if (kind_.sets() == 1) return {fit, fit.scale * cross};
    const real scale = (total * cross - total_x * total_level) / (total * square - total_level * total_level);
    const real offset = (total_x - scale * total_level) / total;
    if (kind_.groups() == 1 || !(offset > 0)) fit = {scale, offset};
    return {fit, fit.scale * cross + fit.offset * total_x};
  }

  block_kind kind_{};
  const real* x_ = nullptr;
  real weights_[32];
};

/// Chooses sub-block `j`'s integer scale and min: of those nearest to its fit and their neighbours, the ones with the
/// least error.
inline void choose_multiples(const block_kind& kind, const weighted_group& group, const real* fit, int j,
                             block_parts& parts) {
  const int moves[7][2] = {{0, 0}, {-1, 0}, {1, 0}, {0, -1}, {0, 1}, {1, 1}, {-1, -1}};
  const auto take = [&](const int* move) {
    for (int set = 0; set < kind.sets(); ++set) {
      const int lowest = kind.lowest_multiple(), highest = kind.highest_multiple();
      const int nearest = nearest_between(fit[set] * parts.d[set].inverse(), lowest, highest);
      parts.multiples[set][j] = clamped(nearest + move[set], lowest, highest);
    }
    return group.error(line_of(kind, parts, j));
  };
  int best = 0;
  real least_error = single_from(fp32_infinity);
  for (int k = 0; k < (kind.sets() == 2 ? 7 : 3); ++k) {
    if (const real error = take(moves[k]); error < least_error) best = k, least_error = error;
  }
  take(moves[best]);
}

/// Adjusts `d` and `dmin` by least squares over the whole super-block, with its codes, scales and mins fixed.
inline void refit_d_and_dmin(const block_kind& kind, const weighted_group* groups, block_parts& parts) {
  real top_weight, scales, scale_residual, mins, min_residual, mixed;
  for (int j = 0; j < kind.groups(); ++j) top_weight = greater(top_weight, groups[j].largest_weight);
  for (int j = 0; j < kind.groups(); ++j) {
    const auto sum = [&](auto term) { return groups[j].sum(line_of(kind, parts, j), term); };
    const real share = groups[j].largest_weight / top_weight;
    const int scale = parts.multiples[0][j], min = parts.multiples[1][j];
    scales += share * scale * scale * sum([](real w, real level, real, real) { return w * level * level; });
    scale_residual += share * scale * sum([](real w, real level, real, real residual) { return w * level * residual; });
    mins += share * min * min * sum([](real w, real, real, real) { return w; });
    min_residual += share * min * sum([](real w, real, real, real residual) { return w * residual; });
    mixed += share * scale * min * sum([](real w, real level, real, real) { return w * level; });
  }
  const auto move = [](real& d, real change) {
    const real old = d;
    if (change.abs() < old.abs()) d = as_fp16(old + change);
    return d - old;
  };
  if (kind.sets() == 1) {
    move(parts.d[0], scale_residual / scales);
    return;
  }
  const real damping = 0x1.004p0F;
  const real moved = move(parts.d[0], (scale_residual * (mins * damping) - mixed * min_residual) /
                                          (scales * damping * (mins * damping) - mixed * mixed));
  move(parts.d[1], (moved * mixed - min_residual) / mins);
}

inline block_parts weighted_block_for(const block_kind& kind, const real* x, const real* importance) {
  block_parts parts;
  weighted_group groups[16];
  real fits[2][16];
  for (int j = 0; j < kind.groups(); ++j) {
    groups[j] = weighted_group(kind, x + j * kind.group_length, importance + j * kind.group_length);
    const line fit = groups[j].fit();
    fits[0][j] = fit.scale;
    fits[1][j] = kind.groups() == 1 ? fit.offset : -fit.offset;
  }
  for (int set = 0; set < kind.sets(); ++set) {
    parts.d[set] =
        as_fp16(kind.groups() == 1 ? fits[set][0]
                                   : top_among(kind, fits[set]) /
                                         (kind.sets() == 2 ? kind.highest_multiple() : kind.lowest_multiple()));
  }
  if (kind.groups() > 1) {
    for (int j = 0; j < kind.groups(); ++j) {
      const real fit[] = {fits[0][j], fits[1][j]};
      choose_multiples(kind, groups[j], fit, j, parts);
    }
    refit_d_and_dmin(kind, groups, parts);
  }
  for (int i = 0; i < kind.length; ++i) {
    const int j = i / kind.group_length;
    parts.codes[i] = groups[j].code(line_of(kind, parts, j), i % kind.group_length);
  }
  return parts;
}

}  // namespace
}  // namespace fewbits::detail::spec
