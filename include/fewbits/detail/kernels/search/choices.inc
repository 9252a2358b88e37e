// Gathers the group statistics, and makes the usual choice (the one without a search) for the schemes that recipes.inc
// does not serve: the signed absmax, float zero points, offsets and code books.

inline void add_to_stats(u32* columns, int length, bool has_non_finite, group_stats& found) {
  align_spills();
  for (int g = 0; g < max_lanes; g += lanes, columns += length * lanes) {
    vec left_out = splat(0);
    for (int i = 0; has_non_finite && i < length; ++i) {
      const mask is_left_out = is_non_finite(column(columns, i));
      left_out = counted(left_out, is_left_out);
      store(columns + i * lanes, select(is_left_out, splat(fp32_nan), column(columns, i)));
    }
    // NaN loses each of these comparisons.
    vec low = load(found.lows + g), high = load(found.highs + g);
    vec signed_absmax = load(found.signed_absmax + g), size = magnitude(signed_absmax);
    FEWBITS_UNROLL_4
    for (int i = 0; i < length; ++i) {
      const vec x = column(columns, i);
      low = flesser(x, low);
      high = fgreater(x, high);
      signed_absmax = select(fless(size, magnitude(x)), x, signed_absmax);
      size = fgreater(magnitude(x), size);
    }
    store(found.lows + g, low);
    store(found.highs + g, high);
    store(found.signed_absmax + g, signed_absmax);
    store(found.left_out + g, left_out);
  }
}

/// A scale, and a zero point or an offset, for a vector of groups.
struct choice {
  vec scale, zero;
};

FEWBITS_INLINE choice select(mask m, choice yes, choice no) {
  return {select(m, yes.scale, no.scale), select(m, yes.zero, no.zero)};
}

/// The minmax of the groups from `g`. A group without finite elements gets 0 for both, and adding 0 turns -0 into +0.
FEWBITS_INLINE group_minmax minmax_in(const group_stats& found, int g) {
  const auto end = [&](const u32* all) FEWBITS_HOT {
    return select(is_non_finite(load(all + g)), splat(0), fadd(load(all + g), splat(0)));
  };
  return {end(found.lows), end(found.highs)};
}

FEWBITS_INLINE vec float_of(i32 code) { return to_float(splat_signed(code)); }
FEWBITS_INLINE vec halved(vec x) { return fmul(x, splat(power_of_two<-1>)); }

/// The nearest magnitude above 0 that the scales' type holds. Only f16, which is narrower than fp32, overflows.
FEWBITS_INLINE vec stored_magnitude(vec size, const recipe_constants& rule) {
  return as_stored(min_signed(size, splat(rule.stores_f16 ? fp32_infinity : rule.stored_largest)), rule);
}

FEWBITS_INLINE vec bounded_scale(vec size, const recipe_constants& rule) {
  return stored_magnitude(max_signed(magnitude(size), splat(rule.least_scale)), rule);
}

/// The scale at which `steps` steps cover a range. It takes half the range's width, since the whole may overflow. It is
/// raised by one ulp of the scales' type if rounding leaves it more than a step short.
FEWBITS_INLINE vec covering_scale(vec half_width, vec steps, const recipe_constants& rule) {
  const vec half_steps = halved(steps);
  const vec scale =
      bounded_scale(select(is_zero(half_width), splat(rule.empty_scale), fdiv(half_width, half_steps)), rule);
  const mask is_short = fless(fmul(fadd(half_steps, splat(power_of_two<-1>)), scale), half_width);
  return select(is_short, stored_magnitude(next_stored(scale, rule), rule), scale);
}

/// The nearest number that the scales' type holds, of either sign or 0.
FEWBITS_INLINE vec as_stored_zero(vec zero, const recipe_constants& rule) {
  const mask vanishes = above(splat(rule.stores_f16 ? f16_smallest - power_unit + 1 : 0), magnitude(zero));
  return sign_of(zero) | select(vanishes, splat(0), stored_magnitude(magnitude(zero), rule));
}

/// Maps the minimum to the lowest code and the maximum to the highest. A constant group's codes go up from its value,
/// by its magnitude.
template <mapping Mapping>
FEWBITS_INLINE choice fit_to_range(group_minmax range, const recipe_constants& rule) {
  const vec steps = float_of(rule.qmax - rule.qmin);
  const vec half_low = halved(range.low);
  vec half_width = fsub(halved(range.high), half_low);
  half_width = select(is_zero(half_width), magnitude(half_low), half_width);
  // An f16 zero point counts at most 2^14 steps to the minimum.
  if (Mapping == mapping::float_zero && rule.stores_f16)
    half_width = max_signed(half_width, fmul(magnitude(half_low), fmul(steps, splat(power_of_two<-14>))));
  const vec scale = covering_scale(half_width, steps, rule);
  const vec zero = Mapping == mapping::offset ? fsub(range.low, fmul(float_of(rule.qmin), scale))
                                              : fsub(float_of(rule.qmin), fdiv(range.low, scale));
  return {scale, as_stored_zero(zero, rule)};
}

/// The least scale at which `down` steps reach the minimum and `up` steps the maximum. A side with 0 steps is ignored.
FEWBITS_INLINE vec reaching(group_minmax range, vec down, vec up) {
  const auto side = [](vec end, vec steps) FEWBITS_HOT {
    return select(is_positive(steps), fdiv(fgreater(end, splat(0)), steps), splat(0));
  };
  return max_signed(side(negated(range.low), down), side(range.high, up));
}

/// Whether the parameters fit their type.
FEWBITS_INLINE mask is_storable(choice made, bool has_float_zero, const recipe_constants& rule) {
  return above(splat(rule.stored_largest + 1),
               max_signed(magnitude(made.scale), has_float_zero ? magnitude(made.zero) : splat(0)));
}

/// The magnitude that a level dequantizes to. A level is an integer code as a float, or a book's or float code's value.
template <mapping Mapping>
FEWBITS_INLINE vec magnitude_at(vec level, choice made, const recipe_constants& rule) {
  const vec step = fmul(splat(rule.to_qparams.tensor_scale), made.scale);
  if constexpr (Mapping == mapping::offset) return magnitude(fadd(fmul(level, step), made.zero));
  return magnitude(fmul(fsub(level, Mapping == mapping::float_zero ? made.zero : to_float(made.zero)), step));
}

/// Whether every code dequantizes to at most the `largest` value.
template <mapping Mapping>
FEWBITS_INLINE mask is_safe(choice made, vec largest, const search_constants& how) {
  return above(largest + splat(1), max_signed(magnitude_at<Mapping>(splat(how.lowest_level), made, how.rule),
                                              magnitude_at<Mapping>(splat(how.highest_level), made, how.rule)));
}

/// The largest magnitude that the minimum or the maximum may have after quantizing and dequantizing. The loop tries
/// both of them, under either `arithmetic`, rounded down and up by a draw.
template <mapping Mapping>
FEWBITS_INLINE vec farthest_return(group_minmax range, choice made, const search_constants& how) {
  vec farthest = splat(0);
  for (int k = 0; k < 8; ++k) {
    const vec end = k % 2 == 0 ? range.low : range.high;
    const vec rest = Mapping == mapping::offset ? fsub(end, made.zero) : end;
    vec v = k / 2 % 2 == 0 ? fdiv(rest, made.scale) : fmul(rest, fdiv(splat(fp32_one), made.scale));
    if constexpr (Mapping == mapping::book) {
      v = lookup_16(how.book.words, book_code(how.book.words, v));
    } else {
      const vec zero = Mapping == mapping::integer_zero ? to_float(made.zero) : splat(0);
      if (Mapping == mapping::float_zero) v = fadd(v, made.zero);
      if (how.rule.allows_draws) v = fadd(v, splat_float(k < 4 ? -0.5F : 0.5F));
      v = fadd(whole_between(v, fsub(splat(how.lowest_level), zero), fsub(splat(how.highest_level), zero)), zero);
    }
    farthest = max_signed(farthest, magnitude_at<Mapping>(v, made, how.rule));
  }
  return farthest;
}

/// Whether the minimum and the maximum lie within the codes, under float zero points or offsets.
template <mapping Mapping>
FEWBITS_INLINE mask holds_minmax(group_minmax range, choice made, const search_constants& how) {
  const auto steps = [&](vec end) FEWBITS_HOT {
    return Mapping == mapping::offset ? fdiv(fsub(end, made.zero), made.scale) : fadd(fdiv(end, made.scale), made.zero);
  };
  const vec misses = one_if(fless(steps(range.low), splat(how.lowest_level))) |
                     one_if(fless(splat(how.highest_level), steps(range.high)));
  return equal(misses, splat(0));
}

/// Storing parameters in 16 bits may clip the minimum or the maximum. Such a group's range is widened by a margin that
/// doubles until that no longer happens.
template <mapping Mapping>
FEWBITS_INLINE choice widened_to_hold(group_minmax range, choice made, const search_constants& how) {
  const vec size = max_signed(max_signed(magnitude(range.low), magnitude(range.high)),
                              fmul(made.scale, float_of(how.rule.qmax - how.rule.qmin)));
  vec still_clips =
      one_if(both(is_storable(made, /*has_float_zero=*/true, how.rule), above(splat(power_of_two<125>), size)));
  still_clips = select(holds_minmax<Mapping>(range, made, how), splat(0), still_clips);
  for (u32 share = power_of_two<-12>; share <= fp32_one && any_bit(still_clips); share += power_unit) {
    const vec margin = fmul(size, splat(share));
    const choice wider = fit_to_range<Mapping>({fsub(range.low, margin), fadd(range.high, margin)}, how.rule);
    const mask succeeds = both(above(still_clips, splat(0)), both(is_storable(wider, /*has_float_zero=*/true, how.rule),
                                                                  holds_minmax<Mapping>(range, wider, how)));
    made = select(succeeds, wider, made);
    still_clips = select(succeeds, splat(0), still_clips);
  }
  return made;
}

/// The choice without a search. With integer zero points, the signed absmax takes the lowest code.
template <mapping Mapping>
FEWBITS_INLINE choice usual_choice(group_minmax range, vec signed_absmax, const search_constants& how) {
  const recipe_constants& rule = how.rule;
  if constexpr (Mapping == mapping::integer_zero) {
    const vec scale = covering_scale(halved(magnitude(signed_absmax)), float_of(rule.middle - rule.qmin), rule);
    return choice{select(is_positive(signed_absmax), negated(scale), scale), splat_signed(rule.middle)};
  } else if constexpr (Mapping == mapping::book) {
    const vec exact = reaching(range, negated(splat(how.lowest_level)), splat(how.highest_level));
    const mask has_zero_scale = is_zero(exact | splat(rule.empty_scale));
    return choice{select(has_zero_scale, splat(0), bounded_scale(exact, rule)), splat(0)};
  } else {
    const choice made = fit_to_range<Mapping>(range, rule);
    return rule.avoids_clipping && rule.stored_unit != 1 ? widened_to_hold<Mapping>(range, made, how) : made;
  }
}

template <mapping Mapping>
i64 choose_usual(const group_stats& found, const search_constants& how, candidates& out) {
  align_spills();
  i64 first_too_large = max_lanes;
  for (int g = 0; g < max_lanes; g += lanes) {
    const group_minmax range = minmax_in(found, g);
    choice made = usual_choice<Mapping>(range, load(found.signed_absmax + g), how);
    const mask fits = is_storable(made, has_floats<Mapping>, how.rule);
    const vec largest = largest_value_for(magnitude(range.low), magnitude(range.high), how.rule);
    // While a group's minimum or maximum would dequantize past the largest value, its scale shrinks by at least one ulp
    // of bf16.
    while (FEWBITS_RARELY(any(equal(one_if(is_safe<Mapping>(made, largest, how)), splat(0))))) {
      const mask shrinks = both(fits, above(farthest_return<Mapping>(range, made, how), largest));
      if (!any(shrinks)) break;
      const auto shrunk = [&](vec x)
                              FEWBITS_HOT { return as_stored_zero(fmul(x, splat_float(1 - 0x1p-7F)), how.rule); };
      made = select(shrinks, {shrunk(made.scale), Mapping == mapping::offset ? shrunk(made.zero) : made.zero}, made);
    }
    if (const vec too_large = one_if(fits) ^ splat(1); FEWBITS_RARELY(any_bit(too_large)))
      first_too_large = lesser(first_too_large, g + first_set_lane(too_large));
    store(out.scales[0] + g, made.scale);
    store(out.zeros[0] + g, made.zero);
  }
  return first_too_large;
}
