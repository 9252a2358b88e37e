// From ranges to scales and zero points, a vector of groups at a time. Each kernel returns the position of the first
// scale that is too large to store, or `count`. Magnitudes compare as integers.

constexpr u32 f16_smallest = power_of_two<-24>;
constexpr u32 f16_normal = power_of_two<-14>;

/// The nearest positive number that the scales' type holds.
FEWBITS_INLINE vec as_stored(vec scale, const choice& rule) {
  if (rule.stored_unit == 1) return scale;
  const vec odd = min_unsigned(scale & splat(rule.stored_unit), splat(1));
  const vec normal = (scale + splat(rule.stored_unit / 2 - 1) + odd) & splat(0 - rule.stored_unit);
  if (!rule.stores_f16) return normal;
  const vec magic = splat(power_of_two<-1>);  // its last place is f16's smallest
  const vec subnormal = max_signed(fsub(fadd(scale, magic), magic), splat(f16_smallest));
  return select(above(splat(f16_normal), scale), subnormal, normal);
}

FEWBITS_INLINE vec next_stored(vec scale, const choice& rule) {
  const vec normal = scale + splat(rule.stored_unit);
  return rule.stores_f16 ? max_signed(normal, fadd(scale, splat(f16_smallest))) : normal;
}

FEWBITS_INLINE vec zero_point_for(vec depth, vec scale, const choice& rule) {
  if (rule.is_symmetric) return splat_signed(rule.middle);
  return large_code(fdiv(depth, scale), splat_signed(rule.qmin), rule.qmin, rule.qmax);
}

/// Whether the codes leave more than a step of the range uncovered.
FEWBITS_INLINE mask falls_short(vec scale, vec zero_point, vec depth, vec height, const choice& rule) {
  vec steps_down = splat(rule.code_reach);
  vec steps_up = steps_down;
  if (rule.code_reach == 0) {
    const vec zero = to_float(zero_point);
    steps_down = fadd(fsub(zero, to_float(splat_signed(rule.qmin))), splat(fp32_one));
    steps_up = fadd(fsub(to_float(splat_signed(rule.qmax)), zero), splat(fp32_one));
  }
  return above(max_signed(depth - fmul(steps_down, scale), height - fmul(steps_up, scale)), splat(0));
}

/// Steps up where rounding to a 16-bit type made the codes fall short.
FEWBITS_INLINE vec covering(vec scale, vec depth, vec height, const choice& rule) {
  const mask is_short = falls_short(scale, zero_point_for(depth, scale, rule), depth, height, rule);
  return select(is_short, next_stored(scale, rule), scale);
}

FEWBITS_INLINE mask is_huge(vec peak) { return above(peak, splat(power_of_two<126>)); }

/// Moves scales under which `peak` might pass FLT_MAX. It is part of these two recipes; keep_finite.hpp then makes
/// sure.
inline void leave_headroom(u32* scales, const u32* peaks, const choice& rule) {
  const vec infinity = splat(fp32_infinity);
  const vec peak = load(peaks);
  vec scale = load(scales);
  if (rule.code_reach != 0) {
    const vec at_risk = select(is_huge(peak), select(is_non_finite(scale), splat(0), scale), splat(0));
    const mask overflows = equal(fmul(splat(rule.divisor), at_risk), infinity);
    return store(scales, select(overflows, scale - splat(rule.stored_unit), scale));
  }
  while (true) {
    const vec steps = max_signed(fdiv(peak, scale), fmul(peak, fdiv(splat(fp32_one), scale)));
    const vec magic = splat(power_of_two<23>);
    const vec whole = select(above(magic, steps), fsub(fadd(steps, magic), magic), steps);
    const mask overflows = equal(fmul(whole, scale), infinity);
    if (!any(overflows)) return store(scales, scale);
    scale = select(overflows, (scale | splat(0xFFFF)) + splat(1), scale);
  }
}

FEWBITS_INLINE i64 first_too_large(vec scale, const choice& rule, i64 i, i64 earlier) {
  const mask too_large = above(scale, splat(rule.stored_largest));
  return FEWBITS_RARELY(any(too_large)) ? lesser(earlier, i + first_set_lane(one_if(too_large))) : earlier;
}

/// `minmax` and `symmetric`.
inline i64 choose_affine(extremes ranges, i64 count, const choice& rule, chosen_params out) {
  i64 first_fault = count;
  for (i64 i = 0; i < count; i += lanes) {
    const vec depth = magnitude(load(ranges.lows + i));
    const vec height = load(ranges.highs + i);
    const vec peak = max_signed(depth, height);
    const vec width = rule.is_symmetric ? peak : fadd(height, depth);
    const bool has_huge = any(is_huge(peak));
    vec scale = fdiv(width, splat(rule.divisor));
    if (FEWBITS_RARELY(has_huge)) {
      const vec half = splat(power_of_two<-1>);
      const vec half_scale = fdiv(fadd(fmul(height, half), fmul(depth, half)), splat(rule.divisor));
      scale = select(equal(width, splat(fp32_infinity)), fadd(half_scale, half_scale), scale);
    }
    scale = clamp_signed(scale, splat(rule.least_scale), splat(fp32_largest));
    scale = as_stored(select(equal(peak, splat(0)), splat(rule.empty_scale), scale), rule);
    if (rule.stored_unit != 1) scale = select(is_non_finite(scale), scale, covering(scale, depth, height, rule));
    store(out.scales + i, scale);
    if (FEWBITS_RARELY(has_huge)) {
      store(out.zeros + i, peak);
      leave_headroom(out.scales + i, out.zeros + i, rule);
      scale = load(out.scales + i);
    }
    store(out.zeros + i, zero_point_for(depth, scale, rule));
    first_fault = first_too_large(scale, rule, i, first_fault);
  }
  return first_fault;
}

FEWBITS_INLINE wide splat_integer(i64 value) { return splat_wide(bit_cast<u64>(strict::from_integer(value))); }

inline i64 choose_executorch(extremes ranges, i64 count, const choice& rule, chosen_params out) {
  constexpr u64 tenth = 0x3FB999999999999A;
  const vec threshold = splat(0x387FDA40);  // 6.1e-5f
  const wide qmin = splat_integer(rule.qmin);
  const wide qmax = splat_integer(rule.qmax);
  const wide qmin_size = splat_integer(static_cast<i64>(absolute(rule.qmin)));
  const wide qmax_size = splat_integer(static_cast<i64>(absolute(rule.qmax)));
  const wide least = to_double(splat(rule.least_scale));
  i64 first_fault = count;
  for (i64 i = 0; i < count; i += lanes) {
    vec depth = magnitude(load(ranges.lows + i));
    vec height = load(ranges.highs + i);
    wide scale = fdiv(fadd(to_double(height), to_double(depth)), fsub(qmax, qmin));
    const vec single = to_single(scale);
    scale = select(is_non_finite(fdiv(splat(fp32_one), single)), splat_wide(tenth), scale);
    const mask is_small = is_less(scale, to_double(threshold));
    if (any(is_small)) {
      const vec full = fmul(threshold, splat(rule.divisor));
      const vec stretch = fdiv(threshold, single);
      const vec new_depth = select(equal(height, splat(0)), full, fmul(depth, stretch));
      height = select(is_small, select(equal(depth, splat(0)), full, fmul(height, stretch)), height);
      depth = select(is_small, new_depth, depth);
      scale = select(is_small, to_double(threshold), scale);
    }
    scale = select(is_less(scale, least), least, scale);
    const wide below = fdiv(to_double(depth), scale);
    const wide over = fdiv(to_double(height), scale);
    const wide zero =
        select(is_less(fsub(qmin_size, below), fsub(qmax_size, over)), fadd(qmin, below), fsub(qmax, over));
    const vec stored = as_stored(to_single(scale), rule);
    store(out.scales + i, stored);
    store_wide(out.exact_scales + i, scale);
    store(out.zeros + i, large_code(to_single(zero), splat(0), rule.qmin, rule.qmax));
    first_fault = first_too_large(stored, rule, i, first_fault);
  }
  return first_fault;
}

/// Writes e8m0 patterns.
inline i64 choose_mx(extremes ranges, i64 count, const choice& rule, chosen_params out) {
  // Carries into the exponent exactly when the peak's mantissa is above that of the largest code.
  const vec carry = splat(rule.rounds_up ? 0x007FFFFF - (rule.divisor & 0x007FFFFF) : 0);
  const vec code_exponent = splat((rule.divisor >> 23) - 127);
  for (i64 i = 0; i < count; i += lanes) {
    const vec peak = peak_at(ranges, i);
    const vec code = max_signed(shift_right<23>(peak + carry) - code_exponent, splat(0));
    store(out.scales + i, select(is_non_finite(peak), splat(format<e8m0fnu>::nan_code), code));
  }
  return count;
}

/// Writes e4m3fn patterns.
inline i64 choose_nvfp4(extremes ranges, i64 count, const choice& rule, chosen_params out) {
  for (i64 i = 0; i < count; i += lanes) {
    const vec peak = peak_at(ranges, i);
    const vec scale =
        max_signed(fdiv(fdiv(peak, splat(rule.divisor)), splat(rule.tensor_scale)), splat(power_of_two<-6>));
    store(out.scales + i,
          select(is_non_finite(peak), splat(format<e4m3fn>::nan_code), encode_size<e4m3fn, false>(scale, scale, true)));
  }
  return count;
}
