// The block that ggml makes without importance, one element at a time.
#pragma once

#include "block_layouts.hpp"

namespace fewbits::detail::spec {
namespace {

/// ggml rounds by reading the low 23 bits of a sum, which wraps from 2^22 and makes NaN 0.
inline int wrapped(real v) { return static_cast<int>((v + 0x1.8p23F).bits() % (1U << 23)) - (1 << 22); }

inline int ggml_code(const block_kind& kind, real v) {
  return kind.has_table() ? kind.table_code(v) : clamped(wrapped(v) - kind.lowest_level, 0, kind.highest_code());
}

inline bool is_negligible(real x) { return x.size() < 1e-15F; }

/// Q8_0, and the formats of 4 and 5 bits with one scale.
inline line fit_directly(const block_kind& kind, const real* x, int* codes) {
  const real peak = peak_among(x, 32);
  line found{kind.code_bits == 8 ? peak.size() / 127 : peak / kind.lowest_level, 0};
  if (kind.sets() == 2)
    found = {(greatest_among(x, 32) - least_among(x, 32)) / kind.highest_code(), least_among(x, 32)};
  const real inverse = found.scale.inverse();
  for (int i = 0; i < 32; ++i) {
    // Where the inverse overflows ggml's result is undefined, and on x86 is bytes of 0.
    const real v =
        inverse.is_finite() ? (x[i] - found.offset) * inverse : real(kind.code_bits == 8 ? 0 : kind.lowest_level);
    if (kind.code_bits == 8) {
      const auto halves = static_cast<int>((v.size() * 2).value);
      codes[i] = 128 + (v < 0 ? -1 : 1) * ((halves + 1) / 2);
    } else {
      codes[i] = lesser(static_cast<int>((v + (real(0.5F) - kind.lowest_level)).value), kind.highest_code());
    }
  }
  return found;
}

/// Sums of `x * level` and `level * level`, each weighted by `x * x`.
struct level_sums {
  real cross, square;

  void add(const block_kind& kind, real x, int level) {
    cross += kind.has_table() ? x * x * level * x : x * x * x * level;
    square += x * x * level * level;
  }

  [[nodiscard]] real scale() const { return square > 0 ? cross / square : 0; }
};

inline level_sums round_group(const block_kind& kind, const real* x, real inverse, int* codes) {
  level_sums sums;
  for (int i = 0; i < kind.group_length; ++i) {
    codes[i] = ggml_code(kind, inverse * x[i]);
    sums.add(kind, x[i], kind.level(codes[i]));
  }
  return sums;
}

/// Q6_K and the formats with a table.
inline real fit_near_peak(const block_kind& kind, const real* x, int* codes) {
  const real peak = peak_among(x, kind.group_length);
  if (is_negligible(peak)) return 0;
  real best = kind.has_table() ? 1 / (peak / 127) : -32 / peak;
  const level_sums first = round_group(kind, x, best, codes);
  real scale = first.scale();
  real gain = scale * first.cross;
  const int reach = kind.has_table() ? 7 : 9;
  for (int k = -reach; k <= reach; ++k) {
    if (k == 0 && !kind.has_table()) continue;
    const real inverse = (kind.has_table() ? real(k - 127) : -(32 + real(0.1F) * k)) / peak;
    const level_sums sums = round_group(kind, x, inverse, codes);
    if (!(sums.square > 0 && sums.cross * sums.cross > gain * sums.square)) continue;
    best = inverse;
    scale = sums.scale();
    gain = scale * sums.cross;
  }
  round_group(kind, x, best, codes);
  return scale;
}

/// Q3_K.
inline real fit_by_descent(const block_kind& kind, const real* x, int* codes) {
  const real peak = peak_among(x, 16);
  if (is_negligible(peak)) return 0;
  level_sums sums = round_group(kind, x, -4 / peak, codes);
  for (int visit = 0; visit < 5 * 16; ++visit) {
    const int i = visit % 16;
    const int level = kind.level(codes[i]);
    level_sums moved{sums.cross - x[i] * x[i] * x[i] * level, sums.square - x[i] * x[i] * level * level};
    const int code = ggml_code(kind, x[i] * moved.square / moved.cross);
    if (!(moved.cross > 0) || code == codes[i]) continue;
    moved.add(kind, x[i], kind.level(code));
    if (!(moved.square > 0 && moved.cross * moved.cross * sums.square > sums.cross * sums.cross * moved.square))
      continue;
    codes[i] = code;
    sums = moved;
  }
  return sums.scale();
}

/// Q2_K, Q4_K and Q5_K.
inline line fit_with_depth(const block_kind& kind, const real* x, int* codes) {
  const int count = kind.group_length;
  real energy, weights[32], total, total_x;
  for (int i = 0; i < count; ++i) energy += x[i] * x[i];
  for (int i = 0; i < count; ++i) {
    weights[i] = kind.code_bits == 2 ? x[i].size() : strict::sqrt((energy / count).value) + x[i].size();
    total += weights[i];
    total_x += weights[i] * x[i];
  }
  const auto error_of = [&](line fit, const int* levels) {
    real sum;
    for (int i = 0; i < count; ++i) {
      const real miss = fit.scale * levels[i] + fit.offset - x[i];
      sum += weights[i] * (kind.code_bits == 2 ? miss.size() : miss * miss);
    }
    return sum;
  };
  const real high = greatest_among(x, count);
  line best{0, least_among(x, count) > 0 ? 0 : least_among(x, count)};
  if (!(best.offset < high)) return best;
  const real first_inverse = kind.highest_code() / (high - best.offset);
  for (int i = 0; i < count; ++i) codes[i] = ggml_code(kind, first_inverse * (x[i] - best.offset));
  best.scale = 1 / first_inverse;
  real least_error = error_of(best, codes);
  for (int k = 0; k <= (kind.code_bits == 4 ? 20 : 15); ++k) {
    const real steps = (kind.code_bits == 4 ? -1.0F : -0.5F) + real(0.1F) * k + kind.highest_code();
    const real inverse = steps / (high - best.offset);
    int levels[32];
    real total_level, cross, square;
    for (int i = 0; i < count; ++i) {
      levels[i] = ggml_code(kind, inverse * (x[i] - best.offset));
      total_level += weights[i] * levels[i];
      square += weights[i] * levels[i] * levels[i];
      cross += weights[i] * levels[i] * x[i];
    }
    const real determinant = total * square - total_level * total_level;
    line fit{(total * cross - total_x * total_level) / determinant,
             (square * total_x - total_level * cross) / determinant};
    if (fit.offset > 0) fit = {cross / square, 0};
    const real error = error_of(fit, levels);
    if (!(determinant > 0 && error < least_error)) continue;
    best = fit;
    least_error = error;
    for (int i = 0; i < count; ++i) codes[i] = levels[i];
  }
  return best;
}

/// Rounds each group again under what is stored, unless its scale is 0.
inline void round_again(const block_kind& kind, const real* x, block_parts& parts) {
  for (int i = 0; i < kind.length; ++i) {
    const line stored = line_of(kind, parts, i / kind.group_length);
    if (!stored.scale.is_zero()) parts.codes[i] = ggml_code(kind, (x[i] - stored.offset) / stored.scale);
  }
}

inline block_parts block_with_depths(const block_kind& kind, const real* x) {
  block_parts parts;
  real fits[2][16];
  for (int j = 0; j < kind.groups(); ++j) {
    const line fit = fit_with_depth(kind, x + j * kind.group_length, parts.codes + j * kind.group_length);
    fits[0][j] = fit.scale;
    fits[1][j] = -fit.offset;
  }
  const int highest = kind.highest_multiple();
  for (int set = 0; set < 2; ++set) {
    const real top = top_among(kind, fits[set]);
    parts.units[set] = as_fp16(top / highest);
    for (int j = 0; j < kind.groups() && top > 0; ++j)
      parts.multiples[set][j] = wrapped(highest / top * fits[set][j]) & 255;
  }
  for (int j = 0; j < kind.groups(); ++j) {
    int &scale = parts.multiples[0][j], &depth = parts.multiples[1][j];
    const int shared_byte = scale | depth << 4;
    scale = kind.code_bits == 2 ? shared_byte & 15 : lesser(scale, highest);
    depth = kind.code_bits == 2 ? shared_byte >> 4 & 15 : lesser(depth, highest);
  }
  round_again(kind, x, parts);
  return parts;
}

inline block_parts block_with_signs(const block_kind& kind, const real* x) {
  block_parts parts;
  real fits[16];
  for (int j = 0; j < kind.groups(); ++j) {
    fits[j] = (kind.code_bits == 3 ? fit_by_descent : fit_near_peak)(kind, x + j * kind.group_length,
                                                                     parts.codes + j * kind.group_length);
  }
  const real top = top_among(kind, fits);
  const int lowest = kind.lowest_multiple();
  if (kind.code_bits == 6 && is_negligible(top)) return {};
  if (kind.code_bits == 3 && top.is_zero()) {
    for (int& multiple : parts.multiples[0]) multiple = lowest;
    return parts;
  }
  const real unit = kind.has_table() ? top / lowest : 1 / (lowest / top);
  const real inverse = kind.has_table() ? unit.inverse() : lowest / top;
  parts.units[0] = as_fp16(unit);
  for (int j = 0; j < kind.groups(); ++j)
    parts.multiples[0][j] = clamped(wrapped(inverse * fits[j]), lowest, kind.highest_multiple());
  if (!kind.has_table()) round_again(kind, x, parts);
  for (int i = 0; i < kind.length && kind.has_table(); ++i)
    parts.codes[i] = kind.table_code((unit * parts.multiples[0][i / 32]).inverse() * x[i]);
  return parts;
}

/// The whole part of `log2(size)` once that is rounded to fp32, for a size of at least 2^-126.
inline int floor_of_logarithm(real size) {
  const int next = static_cast<int>(size.bits() >> 23) - 126;
  // Each step down from 2^next takes 2^-24 / ln 2 from the logarithm. That is lost while it is under half the spacing
  // of fp32 below `next`, so for 2^k ln 2 steps where magnitudes are from 2^k.
  constexpr u32 steps_lost[] = {0, 1, 2, 5, 11, 22, 44};
  const u32 steps = (1U << 23) - size.bits() % (1U << 23);
  int k = 0;
  while (2 << k <= (next > 0 ? next - 1 : -next)) ++k;
  return steps <= steps_lost[k] ? next : next - 1;
}

/// MXFP4. Where the scale would be under 2^-127, ggml's result is undefined.
inline block_parts block_with_power(const real* x) {
  block_parts parts;
  const real size = peak_among(x, 32).size();
  const int field = size < 0x1p-125F ? 0 : floor_of_logarithm(size) - 2 + 127;
  parts.units[0] = single_from(recode(static_cast<u64>(field), type_of<e8m0fnu>, type_of<float>));
  for (int i = 0; i < 32; ++i) {
    const auto level = [&](int code) { return parts.units[0] * e2m1_level(code); };
    int code = 0;
    while (code < 7 && level(code + 1) - x[i].size() < x[i].size() - level(code)) ++code;
    parts.codes[i] = code != 0 && x[i] < 0 ? code + 8 : code;
  }
  return parts;
}

inline block_parts ggml_block_for(const block_kind& kind, const real* x) {
  if (kind.is_mxfp4()) return block_with_power(x);
  if (kind.groups() > 1) return kind.sets() == 2 ? block_with_depths(kind, x) : block_with_signs(kind, x);
  block_parts parts;
  const line fit = kind.has_table() ? line{fit_near_peak(kind, x, parts.codes), 0} : fit_directly(kind, x, parts.codes);
  for (int i = 0; i < 32 && kind.has_table(); ++i) parts.codes[i] = kind.table_code(fit.scale.inverse() * x[i]);
  parts.units[0] = as_fp16(fit.scale);
  parts.units[1] = as_fp16(fit.offset);
  return parts;
}

}  // namespace
}  // namespace fewbits::detail::spec
