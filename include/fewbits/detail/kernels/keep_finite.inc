// Corrects the qparams of the groups that a recipe's kernel cannot handle: those that are not finite, whose scale is
// too large to store, or that might dequantize to infinity in the input's type. They are rare, so only the scalar
// target has this. docs/reference/numerics.md has the rule.

/// One group's minmax. Numbers are fp32 patterns of magnitudes, so they compare as integers.
class group_range {
 public:
  group_range(const recipe_constants& rule, u32 neg_min, u32 maximum)
      : rule_(rule),
        neg_min_(neg_min),
        maximum_(maximum),
        largest_(largest_value_for({neg_min}, {maximum}, rule).raw) {}

  [[nodiscard]] u32 zero_for(u32 scale) const { return zero_point_for({neg_min_}, {scale}, rule_).raw; }

  /// The scale of `minmax` and `symmetric` for an absmax over 2^126, where the width or absmax's code may overflow.
  [[nodiscard]] u32 scale_with_headroom(u32 scale) const {
    const u32 absmax = greater(neg_min_, maximum_);
    if (!rule_.is_symmetric && fadd(vec{neg_min_}, vec{maximum_}).raw == fp32_infinity) {
      const u32 doubled = product(quotient(half_width(), rule_.divisor), power_of_two<1>);
      scale = affine_scale({doubled}, {neg_min_}, {maximum_}, rule_).raw;
    }
    if (scale > rule_.stored_largest || rule_.stored_unit == power_unit) return scale;
    if (rule_.code_reach != 0)
      return product(rule_.divisor, scale) == fp32_infinity ? scale - rule_.stored_unit : scale;
    const auto steps = [&] { return greater(quotient(absmax, scale), product(absmax, quotient(fp32_one, scale))); };
    while (product(rounded(steps(), /*has_draws=*/false), scale) == fp32_infinity) scale = next_bf16(scale);
    return scale;
  }

  /// For the affine recipes: lowers the scale until nothing dequantizes to infinity. If that would clip, it first looks
  /// for a larger scale, up to twice this one, that stays finite.
  void keep_finite(u32& scale, u32& zero) const {
    if (rule_.stored_unit == power_unit) {
      while (overflows(scale, zero)) zero = zero_for(scale -= power_unit);
      return;
    }
    const u32 lower = lowered(scale, zero);
    const bool clips = lower != scale && falls_short({lower}, {zero}, {neg_min_}, {maximum_}, rule_).raw;
    if (clips || (lower != scale && lower < rule_.least_scale)) {
      const u32 limit = lesser(scale + (1U << 23), rule_.stored_largest);
      for (u32 higher = next_bf16(scale); higher <= limit; higher = next_bf16(higher)) {
        if (overflows(higher, zero_for(higher))) continue;
        scale = higher;
        zero = zero_for(higher);
        return;
      }
    }
    // The zero point suited a larger scale. One that splits the codes as `neg_min` to `maximum` clips less.
    if (clips) zero = zero_point_for({halved(neg_min_)}, {quotient(half_width(), rule_.divisor)}, rule_).raw;
    scale = clips ? lowered(scale, zero) : lower;
  }

  /// For MX and NVFP4: lowers the scale, one stored value at a time, until nothing dequantizes to infinity.
  void keep_block_finite(u32& scale) const {
    if (scale == fp32_infinity) scale = power_of_two<127>;  // MXINT8's, rounded up
    while (scale > rule_.least_scale && overflows(scale, 0)) {
      const bool is_subnormal = rule_.to_qparams.allows_zero && scale <= e4m3_normal;
      scale = is_subnormal ? fsub(vec{scale}, vec{e4m3_smallest}).raw : scale - rule_.stored_unit;
    }
  }

 private:
  static u32 product(u32 a, u32 b) { return fmul(vec{a}, vec{b}).raw; }
  static u32 quotient(u32 a, u32 b) { return fdiv(vec{a}, vec{b}).raw; }
  static u32 halved(u32 a) { return product(a, power_of_two<-1>); }
  [[nodiscard]] u32 half_width() const { return fadd(vec{halved(neg_min_)}, vec{halved(maximum_)}).raw; }

  /// Every type of scale holds bf16's numbers at these sizes.
  static u32 next_bf16(u32 scale) { return (scale | 0xFFFF) + 1; }

  /// `v` rounded to a code: to nearest, or as far out as any draw takes it.
  [[nodiscard]] u32 rounded(u32 v, bool has_draws) const {
    const u32 ulp = greater(v & fp32_infinity, rule_.code_normal) - (rule_.code_digits << 23);
    const vec ulps{quotient(v, ulp)};
    const vec magic{ulps.raw < power_of_two<23> ? power_of_two<23> : 0};
    return product(ulp, (has_draws ? round_stochastically(ulps, {0xFFFF}) : fsub(fadd(ulps, magic), magic)).raw);
  }

  /// The farthest from the zero point that the code of the minimum or the maximum lies, under either `arithmetic`.
  [[nodiscard]] u32 farthest_code(u32 scale, u32 zero) const {
    const u32 reciprocal = quotient(rule_.to_qparams.tensor_inverse, scale);
    const auto steps = [&](u32 end, i64 room) {
      const u32 v = greater(quotient(end, product(rule_.to_qparams.tensor_scale, scale)), product(end, reciprocal));
      const u32 limit =
          rule_.code_reach != 0 ? rule_.divisor : strict::bits(strict::to_single(strict::from_integer(room)));
      return rounded(lesser(v, limit), rule_.allows_draws);
    };
    const i64 middle = static_cast<i32>(zero);
    return greater(steps(neg_min_, middle - rule_.qmin), steps(maximum_, rule_.qmax - middle));
  }

  [[nodiscard]] bool overflows(u32 scale, u32 zero) const {
    // Rounding gives infinity from half an ulp past the largest value. The lowest set bit of that value is its ulp.
    const u32 threshold = largest_ + ((largest_ & (0 - largest_)) + 1) / 2;
    return product(farthest_code(scale, zero), product(rule_.to_qparams.tensor_scale, scale)) >= threshold;
  }

  /// The largest scale, as stored, under which `code` dequantizes to at most the largest value.
  [[nodiscard]] u32 largest_scale_for(u32 code) const {
    // The quotient is within half an ulp, so the scale is this one or just under.
    u32 scale = lesser((quotient(largest_, code) + 1) & (0 - rule_.stored_unit), rule_.stored_largest);
    while (product(code, scale) > largest_) scale -= rule_.stored_unit;
    return scale;
  }

  [[nodiscard]] u32 lowered(u32 scale, u32 zero) const {
    while (overflows(scale, zero)) scale = largest_scale_for(farthest_code(scale, zero));
    return scale;
  }

  const recipe_constants& rule_;
  u32 neg_min_;
  u32 maximum_;
  u32 largest_;
};

/// Corrects what the kernel of `kind` chose, and returns what that kernel should.
inline i64 keep_finite(recipe_kind kind, minmax_arrays ranges, i64 count, const recipe_constants& rule,
                       const parameters& out) {
  i64 first_too_large = count;
  for (i64 i = 0; i < count; ++i) {
    const u32 absmax = greater(ranges.neg_minima[i], ranges.maxima[i]);
    if (absmax > fp32_largest && rule.reports_non_finite) return recipe_saw_non_finite;
    if (absmax > fp32_largest || (absmax <= rule.safe_absmax && out.scales[i] <= rule.stored_largest)) continue;
    const group_range group(rule, ranges.neg_minima[i], ranges.maxima[i]);
    // The groups of an attention mask are mostly alike, so the previous result is reused.
    const bool is_repeated =
        i > 0 && ranges.neg_minima[i] == ranges.neg_minima[i - 1] && ranges.maxima[i] == ranges.maxima[i - 1];
    u32 scale = out.scales[i];
    u32 zero = out.zero_points[i];
    if (is_repeated) {
      scale = out.scales[i - 1];
      zero = out.zero_points[i - 1];
    } else if (kind == recipe_kind::mx || kind == recipe_kind::nvfp4) {
      group.keep_block_finite(scale);
    } else {
      if (!rule.is_executorch && absmax > power_of_two<126>)
        zero = group.zero_for(scale = group.scale_with_headroom(scale));
      if (scale <= rule.stored_largest) group.keep_finite(scale, zero);
    }
    if (scale > rule.stored_largest) first_too_large = lesser(first_too_large, i);
    if (scale != out.scales[i]) out.exact_scales[i] = strict::bits(strict::to_double(bit_cast<float>(scale)));
    out.scales[i] = scale;
    out.zero_points[i] = zero;
  }
  return first_too_large;
}
