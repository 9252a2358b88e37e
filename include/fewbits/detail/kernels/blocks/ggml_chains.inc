// ggml's two iterative fits, and the choice among all its fits. Each iteration depends on the one before, so to hide
// that latency two vectors of groups are interleaved, where a chunk has that many. Hence their state is in a class.

template <class Format>
constexpr int interleaved = lesser(2, chunk_length / Format::group_length / lanes);

/// Calls `action(k)` for each of those vectors.
template <class Format, class Action>
FEWBITS_INLINE void for_each_interleaved(Action action) {
  FEWBITS_UNROLL
  for (int k = 0; k < interleaved<Format>; ++k) action(k);
}

/// Q3_K (ggml's `make_q3_quants`): coordinate descent. Each element in turn tries the level that suits the
/// least-squares scale of the others, and keeps it if the fit improves.
template <class Format>
class coordinate_descent {
 public:
  /// Rounds with the signed absmax at the lowest level. Returns the sums that `offer` then changes.
  FEWBITS_INLINE moments start(const u32* x) {
    x_ = x;
    of_x_.find(x);
    signed_absmax_ = signed_absmax_of<Format::group_length>(x);
    const vec inverse = fdiv(splat_whole(Format::lowest_level), signed_absmax_);
    for (int i = 0; i < Format::group_length; ++i) levels_[i] = nearest_level<Format>(fmul(inverse, column(x, i)));
    return of_x_.moments_at(x, inverse);
  }

  /// Tries a new level for element `i`. Returns the lanes that kept it.
  FEWBITS_INLINE mask offer(int i, moments& sums) {
    const vec old = levels_[i], square = of_x_.squares[i], cube = of_x_.cubes[i];
    const moments rest{fsub(sums.cross, fmul(old, cube)), fsub(sums.square, fmul(fmul(old, square), old))};
    const vec level = to_float(wrapped_level<Format>(fdiv(fmul(rest.square, column(x_, i)), rest.cross)));
    const moments moved{fadd(rest.cross, fmul(level, cube)), fadd(rest.square, fmul(fmul(level, square), level))};
    const mask differs = both(is_positive(rest.cross), above(magnitude(fsub(level, old)), splat(0)));
    const mask gains =
        fless(fmul(fmul(sums.cross, sums.cross), moved.square), fmul(fmul(moved.cross, moved.cross), sums.square));
    const mask wins = both(both(differs, is_positive(moved.square)), gains);
    levels_[i] = select(wins, level, old);
    sums = moments{select(wins, moved.cross, sums.cross), select(wins, moved.square, sums.square)};
    return wins;
  }

  FEWBITS_INLINE fit finish(moments sums, u32* codes) const {
    const mask is_empty = fless(magnitude(signed_absmax_), splat_float(least_absmax));
    keep_codes<Format>(codes,
                       [&](int i) FEWBITS_HOT { return select(is_empty, splat(0), ggml_code<Format>(levels_[i])); });
    return fit{select(is_empty, splat(0), scale_of(sums)), splat(0)};
  }

 private:
  powers<Format> of_x_;
  vec levels_[Format::group_length];
  vec signed_absmax_;
  const u32* x_;
};

/// For the vectors of groups from `g`.
template <class Format>
FEWBITS_INLINE void fit_one_at_a_time(const u32* values, int g, chunk& out) {
  constexpr int length = Format::group_length;
  coordinate_descent<Format> all[interleaved<Format>];
  moments sums[interleaved<Format>];
  for (int k = 0; k < interleaved<Format>; ++k) sums[k] = all[k].start(values + (g + k * lanes) * length);
  // Once a round changes nothing in a group, no later one does, so all groups can go on until the last has settled.
  vec changes = splat(1);
  for (int round = 0; round < 5 && any_bit(changes); ++round) {
    changes = splat(0);
    for (int i = 0; i < length; ++i)
      for_each_interleaved<Format>([&](int k) FEWBITS_HOT { changes = counted(changes, all[k].offer(i, sums[k])); });
  }
  for (int k = 0; k < interleaved<Format>; ++k)
    keep_fit<Format>(out, g + k * lanes, all[k].finish(sums[k], out.codes + (g + k * lanes) * length / 4));
}

/// Q2_K, Q4_K and Q5_K (ggml's `make_qkx2_quants`). Each try maps the range from the best offset so far, which is never
/// above zero, to the maximum onto about as many levels as there are, and refits by least squares. Q2_K compares
/// absolute errors, and its weights leave out the group's root mean square.
template <class Format>
class minmax_search {
 public:
  static constexpr int tries = Format::highest_code == 15 ? 21 : 16;

  /// The first fit maps the minmax onto all the levels. An empty range gives NaN, and so levels of 0.
  FEWBITS_INLINE void start(const u32* x) {
    x_ = x;
    vec energy = splat(0), total = splat(0), total_x = splat(0);
    for (int i = 0; i < length && !is_absolute; ++i) energy = fadd(energy, fmul(column(x, i), column(x, i)));
    const vec rms = fsqrt(fdiv(energy, splat_whole(length)));
    const group_minmax range = minmax_of<length>(x);
    high_ = range.high;
    source_.offset = flesser(splat(0), range.low);
    source_.scale = fdiv(splat_whole(Format::highest_code), fsub(high_, source_.offset));
    for (int i = 0; i < length; ++i) {
      weights_[i] = fadd(rms, magnitude(column(x, i)));
      total = fadd(total, weights_[i]);
      total_x = fadd(total_x, fmul(weights_[i], column(x, i)));
      levels_[i] = to_float(wrapped_level<Format>(steps_at(source_, i)));
    }
    total_ = total;
    total_x_ = total_x;
    line_ = fit{magnitude(fdiv(splat(fp32_one), source_.scale)), source_.offset};
    determinant_ = splat(fp32_one);
    least_error_ = splat(fp32_infinity);
  }

  /// Rounds the group as try `k` does, and fits a scale and an offset to those levels by least squares.
  FEWBITS_INLINE void refit(int k) {
    const vec extra = fadd(splat_float(Format::highest_code == 15 ? -1.0F : -0.5F), in_tenths(k));
    const fit from{fdiv(fadd(extra, splat_whole(Format::highest_code)), fsub(high_, best_.offset)), best_.offset};
    vec total_level = splat(0), cross = splat(0), square = splat(0);
    FEWBITS_UNROLL_4
    for (int i = 0; i < length; ++i) {
      const vec level = to_float(wrapped_level<Format>(steps_at(from, i)));
      const vec weighted = fmul(level, weights_[i]);
      levels_[i] = level;
      total_level = fadd(total_level, weighted);
      cross = fadd(cross, fmul(weighted, column(x_, i)));
      square = fadd(square, fmul(weighted, level));
    }
    source_ = from;
    determinant_ = fsub(fmul(total_, square), fmul(total_level, total_level));
    const fit free{fdiv(fsub(fmul(total_, cross), fmul(total_x_, total_level)), determinant_),
                   fdiv(fsub(fmul(square, total_x_), fmul(total_level, cross)), determinant_)};
    line_ = select(is_positive(free.offset), fit{fdiv(cross, square), splat(0)}, free);
  }

  /// Element `i`'s part of the latest fit's error.
  FEWBITS_INLINE vec error_at(int i) const {
    const vec residual = fsub(fadd(fmul(line_.scale, levels_[i]), line_.offset), column(x_, i));
    return fmul(is_absolute ? magnitude(residual) : fmul(residual, residual), weights_[i]);
  }

  // Keeps the latest fit where its error is the least so far.
  FEWBITS_INLINE void judge(vec error, bool is_first) {
    if (is_first) best_ = line_, best_source_ = source_;
    const mask wins = both(is_positive(determinant_), fless(error, least_error_));
    least_error_ = select(wins, error, least_error_);
    best_ = select(wins, line_, best_);
    best_source_ = select(wins, source_, best_source_);
  }

  FEWBITS_INLINE fit finish(u32* codes) const {
    keep_codes<Format>(codes, [&](int i) FEWBITS_HOT { return ggml_code<Format>(steps_at(best_source_, i)); });
    return best_;
  }

 private:
  static constexpr int length = Format::group_length;
  static constexpr bool is_absolute = Format::highest_code == 3;

  /// Element `i` before rounding. A `source` has the reciprocal scale and the offset that gave a fit its levels.
  FEWBITS_INLINE vec steps_at(fit source, int i) const {
    return fmul(source.scale, fsub(column(x_, i), source.offset));
  }

  vec weights_[length], levels_[length];
  vec high_, total_, total_x_, determinant_, least_error_;
  fit line_, source_, best_, best_source_;
  const u32* x_;
};

template <class Format>
FEWBITS_INLINE void fit_around_minmax(const u32* values, int g, chunk& out) {
  constexpr int length = Format::group_length;
  minmax_search<Format> all[interleaved<Format>];
  for (int k = 0; k < interleaved<Format>; ++k) all[k].start(values + (g + k * lanes) * length);
  for (int attempt = -1; attempt < minmax_search<Format>::tries; ++attempt) {
    for (int k = 0; k < interleaved<Format> && attempt >= 0; ++k) all[k].refit(attempt);
    vec errors[interleaved<Format>];
    for_each_interleaved<Format>([&](int k) FEWBITS_HOT { errors[k] = splat(0); });
    FEWBITS_UNROLL_4
    for (int i = 0; i < length; ++i)
      for_each_interleaved<Format>([&](int k) FEWBITS_HOT { errors[k] = fadd(errors[k], all[k].error_at(i)); });
    for_each_interleaved<Format>([&](int k) FEWBITS_HOT { all[k].judge(errors[k], attempt < 0); });
  }
  for (int k = 0; k < interleaved<Format>; ++k)
    keep_fit<Format>(out, g + k * lanes, all[k].finish(out.codes + (g + k * lanes) * length / 4));
}

/// Keeps the fits and the codes of a chunk's groups. Past `groups` it holds zeros, which may be fitted too.
template <class Format>
FEWBITS_INLINE void fit_as_ggml(const u32* values, int groups, chunk& out) {
  constexpr int length = Format::group_length;
  constexpr bool is_chain = Format::method == fitting::one_at_a_time || Format::method == fitting::near_minmax;
  for (int g = 0; g < groups; g += (is_chain ? interleaved<Format> : 1) * lanes) {
    if constexpr (Format::method == fitting::one_at_a_time) {
      fit_one_at_a_time<Format>(values, g, out);
    } else if constexpr (Format::method == fitting::near_minmax) {
      fit_around_minmax<Format>(values, g, out);
    } else if constexpr (Format::method == fitting::near_signed_absmax) {
      keep_fit<Format>(out, g, fit_around_absmax<Format>(values + g * length, out.codes + g * length / 4));
    } else if constexpr (Format::method == fitting::power) {
      store(out.units[0] + g, fit_power<Format>(values + g * length, out.codes + g * length / 4));
    } else {
      keep_fit<Format>(out, g, fit_once<Format>(values + g * length, out.codes + g * length / 4));
    }
  }
}
