// Our own fit for `lanes` groups with an imatrix. It rounds each group under a short list of trial scales and offsets,
// refits each by weighted least squares, and keeps the best.

/// A weight counts as at least this much of its group's largest. So a column that the calibration never used is not
/// given up, and the sums of a fit keep enough bits.
constexpr u32 least_weight = power_of_two<-16>;

/// Divides each group's weights by the largest, and returns that.
template <int Length>
FEWBITS_INLINE vec normalise(u32* weights) {
  vec top = splat(power_of_two<-126>);
  for (int i = 0; i < Length; ++i) top = max_signed(top, column(weights, i));
  const vec inverse = fdiv(splat(fp32_one), top);
  for (int i = 0; i < Length; ++i)
    store(weights + i * lanes, max_signed(fmul(inverse, column(weights, i)), splat(least_weight)));
  return top;
}

/// The columns of a vector of groups.
struct weighted_groups {
  const u32* x;
  const u32* weights;
};

/// Calls `body(level, x, x less the offset, weight)` for each element, at its nearest level.
template <class Format, class Body>
FEWBITS_INLINE void for_each_level(weighted_groups in, fit line, Body body) {
  const vec inverse = inverse_or_zero(line.scale);
  FEWBITS_UNROLL_4
  for (int i = 0; i < Format::group_length; ++i) {
    const vec rest = above_offset<Format>(column(in.x, i), line);
    body(nearest_level<Format>(fmul(inverse, rest)), column(in.x, i), rest, column(in.weights, i));
  }
}

template <class Format>
FEWBITS_INLINE vec error_under(weighted_groups in, fit line) {
  vec sum = splat(0);
  for_each_level<Format>(in, line, [&](vec level, vec /*x*/, vec rest, vec weight) FEWBITS_HOT {
    const vec residual = fsub(rest, fmul(line.scale, level));
    sum = fadd(sum, fmul(fmul(residual, residual), weight));
  });
  return sum;
}

/// The weighted sums of 1 and of the elements.
struct totals {
  vec weight, x;
};

/// Replaces `line` with the least-squares fit to the levels that it gives. Returns how far that lowers the error.
template <class Format>
FEWBITS_INLINE vec refit(weighted_groups in, totals all, fit& line) {
  vec total_level = splat(0), cross = splat(0), square = splat(0);
  for_each_level<Format>(in, line, [&](vec level, vec x, vec /*rest*/, vec weight) FEWBITS_HOT {
    const vec weighted = fmul(level, weight);
    if constexpr (Format::has_offset) total_level = fadd(total_level, weighted);
    cross = fadd(cross, fmul(weighted, x));
    square = fadd(square, fmul(weighted, level));
  });
  line = {fdiv(cross, square), splat(0)};
  if constexpr (!Format::has_offset) return fmul(line.scale, cross);
  const vec scale = fdiv(fsub(fmul(all.weight, cross), fmul(all.x, total_level)),
                         fsub(fmul(all.weight, square), fmul(total_level, total_level)));
  const fit free{scale, fdiv(fsub(all.x, fmul(scale, total_level)), all.weight)};
  line = Format::groups > 1 ? select(is_positive(free.offset), line, free) : free;
  return fadd(fmul(line.scale, cross), fmul(line.offset, all.x));
}

/// How many trial positions the minimum and the maximum each get. A K format has fewer, since it searches again when it
/// quantizes its scales and mins.
template <class Format>
constexpr int trials_per_bound = Format::groups > 1 ? 3 : 5;

template <class Format>
constexpr int trial_count = Format::has_offset  ? trials_per_bound<Format>* trials_per_bound<Format>
                            : Format::has_table ? 10
                                                : 16;

FEWBITS_INLINE vec nth(float first, float gap, int k) {
  return fadd(splat_float(first), fmul(splat_float(gap), to_float(splat_signed(k))));
}

/// Trial fit `k`, which puts the group's minmax or signed absmax some way beyond, or short of, the outermost levels.
/// `extent` is its signed absmax, or with an offset the distance from `low` to its maximum.
template <class Format>
FEWBITS_INLINE fit trial_fit(vec low, vec extent, int k) {
  if constexpr (Format::has_offset) {
    constexpr int ways = trials_per_bound<Format>;
    const auto beyond = [](int way) FEWBITS_HOT { return ways == 3 ? nth(-0.5F, 0.55F, way) : nth(-0.6F, 0.35F, way); };
    const vec below = beyond(k / ways);
    const vec scale = fdiv(extent, fadd(splat_whole(Format::highest_level), fadd(below, beyond(k % ways))));
    return {scale, fadd(low, fmul(scale, below))};
  } else if constexpr (Format::has_table) {
    return {fdiv(extent, k < 5 ? nth(-111, -8, k) : nth(97, 8, k - 5)), splat(0)};
  } else {
    const vec beyond = Format::highest_code < 16 ? nth(-1.75F, 0.25F, k) : nth(-4, 0.375F, k);
    return {fdiv(extent, fsub(splat_whole(lowest_used<Format>), beyond)), splat(0)};
  }
}

template <class Format>
FEWBITS_INLINE fit weighted_fit(weighted_groups in) {
  constexpr int length = Format::group_length;
  totals all{splat(0), splat(0)};
  vec low = splat(0), extent;
  if constexpr (Format::has_offset) {
    for (int i = 0; i < length; ++i)
      all = {fadd(all.weight, column(in.weights, i)), fadd(all.x, fmul(column(in.weights, i), column(in.x, i)))};
    const group_minmax range = minmax_of<length>(in.x);
    low = Format::groups > 1 ? flesser(low, range.low) : range.low;
    extent = fsub(range.high, low);
  } else {
    extent = signed_absmax_of<length>(in.x);
  }
  const fit plain{fdiv(extent, splat_whole(Format::has_offset ? Format::highest_level : lowest_used<Format>)), low};
  fit best = plain;
  vec best_gain = splat(0);
  // The last try starts from the best so far.
  for (int k = 0; k <= trial_count<Format>; ++k) {
    fit line = k < trial_count<Format> ? trial_fit<Format>(low, extent, k) : best;
    const vec gain = refit<Format>(in, all, line);
    best = select(fless(best_gain, gain), line, best);
    best_gain = fgreater(gain, best_gain);
  }
  // In a nearly constant group the gains are mostly rounding errors.
  return select(fless(error_under<Format>(in, best), error_under<Format>(in, plain)), best, plain);
}
