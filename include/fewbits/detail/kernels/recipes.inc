// From extremes to scales and zero points, a vector of groups at a time. Magnitudes compare as integers.

constexpr u32 f16_smallest = power_of_two<-24>;
constexpr u32 f16_normal = power_of_two<-14>;
constexpr u32 e4m3_smallest = power_of_two<-9>;
constexpr u32 e4m3_normal = power_of_two<-6>;
constexpr u32 power_unit = 1U << 23;  // e8m0's last place

/// The nearest positive number that the scales' type holds.
FEWBITS_INLINE vec as_stored(vec scale, const recipe_constants& rule) {
  if (rule.stored_unit == 1) return scale;
  const vec odd = min_unsigned(scale & splat(rule.stored_unit), splat(1));
  const vec normal = (scale + splat(rule.stored_unit / 2 - 1) + odd) & splat(0 - rule.stored_unit);
  if (!rule.stores_f16) return normal;
  const vec magic = splat(power_of_two<-1>);  // its last place is f16's smallest
  const vec subnormal = max_signed(fsub(fadd(scale, magic), magic), splat(f16_smallest));
  return select(above(splat(f16_normal), scale), subnormal, normal);
}

FEWBITS_INLINE vec next_stored(vec scale, const recipe_constants& rule) {
  const vec normal = scale + splat(rule.stored_unit);
  return rule.stores_f16 ? max_signed(normal, fadd(scale, splat(f16_smallest))) : normal;
}

/// The least number from `scale` up that the scales' type holds.
FEWBITS_INLINE vec rounded_up(vec scale, const recipe_constants& rule) {
  const vec nearest = as_stored(scale, rule);
  return select(above(scale, nearest), next_stored(nearest, rule), nearest);
}

/// The largest number of the type in which a group must come back finite. Where ranges do not name that, it is the
/// narrowest one that could have held both ends.
FEWBITS_INLINE vec largest_value_for(vec neg_min, vec maximum, const recipe_constants& rule) {
  const vec largest = splat(rule.largest_value);
  if (!rule.infers_value_type) return largest;
  const auto ends_have = [&](u32 zeros) FEWBITS_HOT { return equal((neg_min | maximum) & splat(zeros), splat(0)); };
  const mask is_f16 = both(ends_have(0x1FFF), above(splat(largest_pattern<f16> + 1), max_signed(neg_min, maximum)));
  return select(is_f16, splat(largest_pattern<f16>), select(ends_have(0xFFFF), splat(largest_pattern<bf16>), largest));
}

template <unsigned Features = feature::all>
FEWBITS_INLINE vec zero_point_for(vec neg_min, vec scale, const recipe_constants& rule) {
  if ((Features & feature::zero_points) == 0 || rule.is_symmetric) return splat_signed(rule.middle);
  const vec steps = fdiv(neg_min, scale);
  if constexpr ((Features & feature::large_codes) != 0) {
    if (rule.divisor >= power_of_two<22>) return large_code(steps, splat_signed(rule.qmin), rule.qmin, rule.qmax);
  }
  const vec magic = splat(integer_magic);
  return fadd(min_signed(steps, splat(rule.divisor)), magic) - magic + splat_signed(rule.qmin);
}

/// Whether the codes leave more than a step of the range uncovered.
FEWBITS_INLINE mask falls_short(vec scale, vec zero_point, vec neg_min, vec maximum, const recipe_constants& rule) {
  vec steps_down = splat(rule.code_reach);
  vec steps_up = steps_down;
  if (rule.code_reach == 0) {
    const vec zero = to_float(zero_point);
    steps_down = fadd(fsub(zero, to_float(splat_signed(rule.qmin))), splat(fp32_one));
    steps_up = fadd(fsub(to_float(splat_signed(rule.qmax)), zero), splat(fp32_one));
  }
  return above(max_signed(neg_min - fmul(steps_down, scale), maximum - fmul(steps_up, scale)), splat(0));
}

/// The scale of `minmax` and `symmetric`, from the group's width over the divisor.
template <unsigned Features = feature::all>
FEWBITS_INLINE vec affine_scale(vec quotient, vec neg_min, vec maximum, const recipe_constants& rule) {
  const vec bounded = clamp_signed(quotient, splat(rule.least_scale), splat(fp32_largest));
  const vec exact = select(equal(neg_min | maximum, splat(0)), splat(rule.empty_scale), bounded);
  if constexpr ((Features & feature::narrow_scales) != 0) {
    if (rule.stored_unit == 1) return exact;
    if (rule.stored_unit == power_unit) return (exact + splat(power_unit - 1)) & splat(fp32_infinity);
    // Rounding to a 16-bit type may make the codes fall short.
    const vec scale = as_stored(exact, rule);
    const mask is_short = falls_short(scale, zero_point_for<Features>(neg_min, scale, rule), neg_min, maximum, rule);
    return select(is_non_finite(scale), scale, select(is_short, next_stored(scale, rule), scale));
  } else {
    return exact;
  }
}

/// Moves the parameters of each group that they clip, by the least that brings both ends within the codes.
template <unsigned Features>
FEWBITS_INLINE void avoid_clipping(vec neg_min, vec maximum, const recipe_constants& rule, vec& scale,
                                   vec& zero_point) {
  const vec steps = to_float(splat_signed(rule.qmax - rule.qmin));
  // With the zero point `down` steps above the lowest code. It is infinite if an end has no step on its side.
  const auto needed_with = [&](vec down) FEWBITS_HOT {
    const auto side = [](vec end, vec room) FEWBITS_HOT { return select(equal(end, splat(0)), end, fdiv(end, room)); };
    return max_signed(side(neg_min, down), side(maximum, fsub(steps, down)));
  };
  const vec absmax = max_signed(neg_min, maximum);
  vec down = to_float(zero_point - splat_signed(rule.qmin));
  vec needed = rule.code_reach != 0 ? fdiv(absmax, splat(rule.divisor)) : needed_with(down);
  const mask clips = both(above(needed, scale), above(splat(power_of_two<126> + 1), absmax));
  if ((Features & feature::zero_points) != 0 && !rule.is_symmetric) {
    const vec lower = min_signed(ftrunc(fdiv(neg_min, scale)), fsub(steps, splat(fp32_one)));
    const vec upper = fadd(lower, splat(fp32_one));
    const vec with_lower = needed_with(lower), with_upper = needed_with(upper);
    down = select(above(with_lower, with_upper), upper, lower);
    needed = min_signed(with_lower, with_upper);
  }
  const mask moves = both(clips, above(splat(fp32_infinity), needed));
  zero_point = select(moves, to_integer(select(moves, down, splat(0))) + splat_signed(rule.qmin), zero_point);
  scale = select(moves, rounded_up(max_signed(scale, needed), rule), scale);
}

FEWBITS_INLINE wide splat_integer(i64 value) { return splat_wide(bit_cast<u64>(strict::from_integer(value))); }

/// ExecuTorch's `calculate_scale_and_zero_point`, with its constants. Returns the scale, and sets the zero point.
FEWBITS_INLINE wide executorch_scale(vec neg_min, vec maximum, const recipe_constants& rule, vec& zero_point) {
  constexpr u64 tenth = 0x3FB999999999999A;
  const vec threshold = splat(0x387FDA40);  // 6.1e-5f, just under f16's least normal number
  const wide qmin = splat_integer(rule.qmin);
  const wide qmax = splat_integer(rule.qmax);
  const wide lowest = to_double(splat(rule.least_scale));
  wide scale = fdiv(fadd(to_double(maximum), to_double(neg_min)), fsub(qmax, qmin));
  const vec single = to_single(scale);
  scale = select(is_non_finite(fdiv(splat(fp32_one), single)), splat_wide(tenth), scale);
  const mask is_small = is_less(scale, to_double(threshold));
  if (any(is_small)) {
    const vec full = fmul(threshold, splat(rule.divisor));
    const vec stretch = fdiv(threshold, single);
    const vec new_neg_min = select(equal(maximum, splat(0)), full, fmul(neg_min, stretch));
    maximum = select(is_small, select(equal(neg_min, splat(0)), full, fmul(maximum, stretch)), maximum);
    neg_min = select(is_small, new_neg_min, neg_min);
    scale = select(is_small, to_double(threshold), scale);
  }
  scale = select(is_less(scale, lowest), lowest, scale);
  const wide below = fdiv(to_double(neg_min), scale);
  const wide over = fdiv(to_double(maximum), scale);
  const auto size_of = [](i32 code) FEWBITS_HOT { return splat_integer(static_cast<i64>(absolute(code))); };
  const mask is_from_min = is_less(fsub(size_of(rule.qmin), below), fsub(size_of(rule.qmax), over));
  zero_point =
      large_code(to_single(select(is_from_min, fadd(qmin, below), fsub(qmax, over))), splat(0), rule.qmin, rule.qmax);
  return scale;
}

/// The peak's power of two over that of the largest code.
FEWBITS_INLINE vec mx_scale(vec absmax, const recipe_constants& rule) {
  // Carries into the exponent exactly when the peak's mantissa is above that of the largest code.
  const vec carry = splat(rule.rounds_up ? ~rule.divisor & 0x007FFFFF : 0);
  const vec power = ((absmax + carry) & splat(fp32_infinity)) - splat((rule.divisor & fp32_infinity) - fp32_one);
  return max_signed(power, splat(rule.empty_scale));
}

template <unsigned Features>
FEWBITS_INLINE vec nvfp4_scale(vec absmax, const recipe_constants& rule) {
  const vec quotient = fdiv(fdiv(absmax, splat(rule.divisor)), splat(rule.to_qparams.tensor_scale));
  const vec bounded = clamp_signed(quotient, splat(e4m3_normal), splat(largest_pattern<e4m3fn>));
  const vec normal =
      (Features & feature::draws) != 0 && rule.rounds_up ? rounded_up(bounded, rule) : as_stored(bounded, rule);
  if (!FEWBITS_RARELY(rule.to_qparams.allows_zero)) return normal;
  const vec magic = splat(e4m3_smallest + (23U << 23));  // its last place is that
  const vec subnormal = fsub(fadd(quotient, magic), magic);
  // Under the least tensor scales, its reciprocal would overflow.
  const mask is_lost = above(splat(power_of_two<-126>), fmul(subnormal, splat(rule.to_qparams.tensor_scale)));
  return select(above(splat(e4m3_normal), quotient), select(is_lost, splat(0), subnormal), normal);
}

/// Chooses for the vector of groups from `i`. Returns those that need `keep_finite`.
template <recipe_kind Kind, unsigned Features = feature::all>
FEWBITS_INLINE mask choose_lanes(vec neg_min, vec maximum, i64 i, const recipe_constants& rule, const parameters& out,
                                 vec& scale) {
  constexpr bool has_zero_points = (Features & feature::zero_points) != 0;
  const vec absmax = max_signed(neg_min, maximum);
  vec zero_point = splat(0);
  if constexpr (Kind == recipe_kind::mx || Kind == recipe_kind::nvfp4) {
    scale = select(is_non_finite(absmax), splat(fp32_nan),
                   Kind == recipe_kind::mx ? mx_scale(absmax, rule) : nvfp4_scale<Features>(absmax, rule));
  } else if (Kind == recipe_kind::any_affine && has_zero_points && rule.is_executorch) {
    const wide exact = executorch_scale(neg_min, maximum, rule, zero_point);
    store_wide(out.exact_scales + i, exact);
    scale = as_stored(to_single(exact), rule);
  } else {
    scale = affine_scale<Features>(
        fdiv(!has_zero_points || rule.is_symmetric ? absmax : fadd(maximum, neg_min), splat(rule.divisor)), neg_min,
        maximum, rule);
    if (has_zero_points) zero_point = zero_point_for<Features>(neg_min, scale, rule);
    if constexpr ((Features & feature::draws) != 0) {
      if (rule.avoids_clipping) avoid_clipping<Features>(neg_min, maximum, rule, scale, zero_point);
    }
  }
  store(out.scales + i, scale);
  if (has_zero_points) store(out.zero_points + i, zero_point);
  return above(max_signed(absmax - splat(rule.safe_absmax), scale - splat(rule.stored_largest)), splat(0));
}

template <recipe_kind Kind>
i64 choose(minmax_arrays ranges, i64 count, const recipe_constants& rule, const parameters& out) {
  align_spills();
  bool is_unusual = false;
  for (i64 i = 0; i < count; i += lanes) {
    vec scale;
    is_unusual |= any(choose_lanes<Kind>(load(ranges.neg_minima + i), load(ranges.maxima + i), i, rule, out, scale));
  }
  return FEWBITS_RARELY(is_unusual) ? scalar::keep_finite(Kind, ranges, count, rule, out) : count;
}
