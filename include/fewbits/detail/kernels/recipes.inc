// The recipes: they choose each group's scale and zero point from its minmax, with one group in each lane.
//
// A group's range comes as `neg_min`, its negated minimum, and `maximum`. Neither is under 0, and the bit patterns of
// such floats are in order, so they are compared as integers. A "step" in this file is the distance between two codes.

constexpr u32 f16_smallest = power_of_two<-24>;
constexpr u32 f16_normal = power_of_two<-14>;
constexpr u32 e4m3_smallest = power_of_two<-9>;
constexpr u32 e4m3_normal = power_of_two<-6>;
constexpr u32 power_unit = 1U << 23;  // e8m0's last place

/// Rounds a scale to the nearest positive number of the type that stores scales, and returns it as fp32.
/// `rule.stored_unit` is that type's last place in an fp32 pattern.
FEWBITS_INLINE vec as_stored(vec scale, const recipe_constants& rule) {
  if (rule.stored_unit == 1) return scale;
  const vec odd = min_unsigned(scale & splat(rule.stored_unit), splat(1));
  const vec normal = (scale + splat(rule.stored_unit / 2 - 1) + odd) & splat(0 - rule.stored_unit);
  if (!rule.stores_f16) return normal;
  const vec magic = splat(power_of_two<-1>);  // its last place is f16's smallest
  const vec subnormal = max_signed(fsub(fadd(scale, magic), magic), splat(f16_smallest));
  return select(above(splat(f16_normal), scale), subnormal, normal);
}

/// The next larger number of the scales' type.
FEWBITS_INLINE vec next_stored(vec scale, const recipe_constants& rule) {
  const vec normal = scale + splat(rule.stored_unit);
  return rule.stores_f16 ? max_signed(normal, fadd(scale, splat(f16_smallest))) : normal;
}

/// Rounds a scale up to a number of the scales' type.
FEWBITS_INLINE vec rounded_up(vec scale, const recipe_constants& rule) {
  const vec nearest = as_stored(scale, rule);
  return select(above(scale, nearest), next_stored(nearest, rule), nearest);
}

/// Dequantized values must stay finite in the input's type; this is that type's largest number. Where the caller gave
/// ranges that do not name the type, it is the narrowest of f16, bf16 and the rule's that holds both bounds exactly.
FEWBITS_INLINE vec largest_value_for(vec neg_min, vec maximum, const recipe_constants& rule) {
  const vec largest = splat(rule.largest_value);
  if (!rule.infers_value_type) return largest;
  const auto low_bits_clear = [&](u32 zeros)
                                  FEWBITS_HOT { return equal((neg_min | maximum) & splat(zeros), splat(0)); };
  const mask is_f16 =
      both(low_bits_clear(0x1FFF), above(splat(largest_pattern<f16> + 1), max_signed(neg_min, maximum)));
  return select(is_f16, splat(largest_pattern<f16>),
                select(low_bits_clear(0xFFFF), splat(largest_pattern<bf16>), largest));
}

/// `qmin + rne(neg_min / scale)`, at most `qmax`; or the middle code under a symmetric recipe.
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

/// Whether the minimum or the maximum lies more than one step beyond the codes.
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

/// The scale of `minmax` and `symmetric`, as stored. `quotient` is the group's width or absmax over `rule.divisor`.
template <unsigned Features = feature::all>
FEWBITS_INLINE vec affine_scale(vec quotient, vec neg_min, vec maximum, const recipe_constants& rule) {
  const vec bounded = clamp_signed(quotient, splat(rule.least_scale), splat(fp32_largest));
  const vec exact = select(equal(neg_min | maximum, splat(0)), splat(rule.empty_scale), bounded);
  if constexpr ((Features & feature::narrow_scales) != 0) {
    if (rule.stored_unit == 1) return exact;
    if (rule.stored_unit == power_unit) return (exact + splat(power_unit - 1)) & splat(fp32_infinity);
    // Rounding down to a 16-bit type may make the codes fall short of the range; then the next larger scale is taken.
    const vec scale = as_stored(exact, rule);
    const mask is_short = falls_short(scale, zero_point_for<Features>(neg_min, scale, rule), neg_min, maximum, rule);
    return select(is_non_finite(scale), scale, select(is_short, next_stored(scale, rule), scale));
  } else {
    return exact;
  }
}

/// For each group that its scale and zero point would clip, changes them by the least that brings its minimum and
/// maximum within the codes.
template <unsigned Features>
FEWBITS_INLINE void avoid_clipping(vec neg_min, vec maximum, const recipe_constants& rule, vec& scale,
                                   vec& zero_point) {
  const vec steps = to_float(splat_signed(rule.qmax - rule.qmin));
  // The least scale that clips nothing if the zero point is `down` steps above the lowest code. It is infinite if the
  // group has values on a side of zero that has no codes.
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
  const auto magnitude_of = [](i32 code) FEWBITS_HOT { return splat_integer(static_cast<i64>(absolute(code))); };
  const mask is_from_min = is_less(fsub(magnitude_of(rule.qmin), below), fsub(magnitude_of(rule.qmax), over));
  zero_point =
      large_code(to_single(select(is_from_min, fadd(qmin, below), fsub(qmax, over))), splat(0), rule.qmin, rule.qmax);
  return scale;
}

/// The MX scale: 2^(floor(log2(absmax)) - floor(log2(largest code))), computed on the exponent fields.
FEWBITS_INLINE vec mx_scale(vec absmax, const recipe_constants& rule) {
  // To round up, this carries into the exponent exactly when absmax's mantissa is above that of the largest code.
  const vec carry = splat(rule.rounds_up ? ~rule.divisor & 0x007FFFFF : 0);
  const vec power = ((absmax + carry) & splat(fp32_infinity)) - splat((rule.divisor & fp32_infinity) - fp32_one);
  return max_signed(power, splat(rule.empty_scale));
}

/// The NVFP4 block scale: `absmax / largest code / tensor scale`, rounded to e4m3fn.
template <unsigned Features>
FEWBITS_INLINE vec nvfp4_scale(vec absmax, const recipe_constants& rule) {
  const vec quotient = fdiv(fdiv(absmax, splat(rule.divisor)), splat(rule.to_qparams.tensor_scale));
  const vec bounded = clamp_signed(quotient, splat(e4m3_normal), splat(largest_pattern<e4m3fn>));
  const vec normal =
      (Features & feature::draws) != 0 && rule.rounds_up ? rounded_up(bounded, rule) : as_stored(bounded, rule);
  if (!FEWBITS_RARELY(rule.to_qparams.allows_zero)) return normal;
  const vec magic = splat(e4m3_smallest + (23U << 23));  // its last place is e4m3fn's smallest
  const vec subnormal = fsub(fadd(quotient, magic), magic);
  // If the product with a tiny tensor scale is subnormal, its reciprocal would overflow, so the scale becomes 0.
  const mask is_lost = above(splat(power_of_two<-126>), fmul(subnormal, splat(rule.to_qparams.tensor_scale)));
  return select(above(splat(e4m3_normal), quotient), select(is_lost, splat(0), subnormal), normal);
}

/// Chooses and stores the scales and zero points of `lanes` groups from `i`. Returns the lanes that need `keep_finite`.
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

/// The `recipe_kernel`.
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
