// ggml's ways to choose a group's scale and offset without an imatrix, for `lanes` groups given as columns. Each also
// stores its codes. The operations and their order are fixed, because every rounding shows in the bytes.

/// ggml's `GROUP_MAX_EPS`: its searches treat a group with a smaller absmax as all zeros.
constexpr float least_absmax = 1e-15F;

template <class Format>
FEWBITS_INLINE vec wrapped_level(vec v) {
  return clamp_signed(wrapped_integer(v), splat_signed(Format::lowest_level), splat_signed(Format::highest_level));
}

template <class Format>
FEWBITS_INLINE vec ggml_code(vec v) {
  return wrapped_level<Format>(v) - splat_signed(Format::lowest_level);
}

/// The scale of Q4_0 and Q5_0, from the signed absmax, or that of Q8_0, from the absmax.
template <class Format>
FEWBITS_INLINE vec scale_for_peak(vec peak) {
  if constexpr (Format::method == fitting::absmax) return fdiv(magnitude(peak), splat_whole(Format::highest_level));
  return fdiv(peak, splat_whole(Format::lowest_level));
}

/// In the formats that need no search, a code is `x * inverse + lift`, rounded towards zero.
struct code_rounding {
  vec inverse, lift;
};

/// Where the scale's reciprocal overflows, ggml's result is undefined, and on x86 is zeros.
template <class Format>
FEWBITS_INLINE code_rounding rounding_under(vec scale) {
  const vec inverse = inverse_or_zero(scale);
  const mask overflows = is_non_finite(inverse);
  return code_rounding{select(overflows, splat(0), inverse),
                       select(overflows, splat(0), splat_float(0.5F - Format::lowest_level))};
}

/// The code of `x`, which may be one too high. Q8_0's is signed, and has no lift.
template <class Format>
FEWBITS_INLINE vec unclamped_code(vec x, code_rounding how) {
  const vec v = fscale(how.inverse, x);
  // Q8_0 rounds ties away from zero. A tie's last bit is 0, so setting that bit moves it out, and nothing onto a tie.
  return to_integer(Format::method == fitting::absmax ? v | splat(1) : ftrunc(fadd(v, how.lift)));
}

/// The formats that need no search. Q4_1 and Q5_1 take their scale from the minmax.
template <class Format>
FEWBITS_INLINE fit fit_once(const u32* x, u32* codes) {
  fit found{};
  if constexpr (Format::method == fitting::minmax) {
    const group_minmax range = minmax_of<Format::group_length>(x);
    found = {fdiv(fsub(range.high, range.low), splat_whole(Format::highest_level)), range.low};
  } else {
    found.scale = scale_for_peak<Format>(signed_absmax_of<Format::group_length>(x));
  }
  const code_rounding how = rounding_under<Format>(found.scale);
  keep_codes<Format>(codes, [&](int i) FEWBITS_HOT {
    const vec code = unclamped_code<Format>(above_offset<Format>(column(x, i), found), how);
    return Format::method == fitting::absmax ? code & splat(0xFF) : min_signed(code, splat(Format::highest_code));
  });
  return found;
}

/// The exponent field of `size`, or one more where its base-2 logarithm, rounded to fp32, is the next whole number.
FEWBITS_INLINE vec field_by_logarithm(vec size) {
  const vec field = size >> 23;
  const vec next = to_float(field - splat(126));
  // Only the last 44 numbers under a power of two can round up, and that close the logarithm is as good as linear.
  const vec shortfall = fsub(splat(fp32_one), (size & splat(0x007FFFFF)) | splat(power_of_two<-1>));
  const vec logarithm = fsub(next, fmul(shortfall, splat_float(1.442695F)));
  return counted(field, equal(logarithm, next));
}

/// MXFP4. Returns the e8m0fnu scale that puts the absmax between 4 and 8, or the least scale. Ties go towards zero.
template <class Format>
FEWBITS_INLINE vec fit_power(const u32* x, u32* codes) {
  const vec absmax = magnitude(signed_absmax_of<Format::group_length>(x));
  const vec unit = max_signed(field_by_logarithm(absmax) - splat(2), splat(0));
  const vec inverse = (splat(254) - unit) << 23;
  // From 1 up, e2m1's levels are fp32's with one bit of mantissa. Under a scale of 2^126, those past 3 would be
  // infinite.
  const vec one = splat(fp32_one >> 22);
  const vec last = select(above(unit, splat(252)), one + splat(3), one + splat(5));
  keep_codes<Format>(codes, [&](int i) FEWBITS_HOT {
    const vec v = fmul(inverse, magnitude(column(x, i)));
    const vec past_one = clamp_signed((v + splat(0x001FFFFF)) >> 22, one, last) - one;
    const vec code = counted(past_one, above(v, splat_float(0.75F))) + splat(1);
    return select(above(v, splat_float(0.25F)), code | (column(x, i) >> 28 & splat(8)), splat(0));
  });
  return unit;
}

/// `tenths / 10`, as ggml computes it.
FEWBITS_INLINE vec in_tenths(int tenths) { return fmul(splat_float(0.1F), to_float(splat_signed(tenths))); }

/// The weighted sums of `x * level` and of `level * level`. Their ratio is the least-squares scale.
struct moments {
  vec cross, square;
};

FEWBITS_INLINE vec scale_of(moments sums) {
  return select(is_positive(sums.square), fdiv(sums.cross, sums.square), splat(0));
}

/// Each element's square, which is its weight, and its cube.
template <class Format>
struct powers {
  vec squares[Format::group_length], cubes[Format::group_length];

  FEWBITS_INLINE void find(const u32* x) {
    for (int i = 0; i < Format::group_length; ++i) {
      squares[i] = fmul(column(x, i), column(x, i));
      cubes[i] = fmul(squares[i], column(x, i));
    }
  }

  /// The sums for the levels nearest to `inverse * x`. `inverse` must be near the lowest level over the signed absmax,
  /// so that ggml's rounding would not wrap.
  FEWBITS_INLINE moments moments_at(const u32* x, vec inverse) const {
    moments sums{splat(0), splat(0)};
    FEWBITS_UNROLL_4
    for (int i = 0; i < Format::group_length; ++i) {
      const vec level = nearest_level<Format>(fmul(inverse, column(x, i)));
      const vec weighted = fmul(level, squares[i]);
      sums.cross = fadd(sums.cross, Format::has_table ? fmul(weighted, column(x, i)) : fmul(level, cubes[i]));
      sums.square = fadd(sums.square, fmul(weighted, level));
    }
    return sums;
  }
};

/// Q6_K (ggml's `make_qx_quants`) and the IQ4 formats. Tries scales that put the signed absmax near the lowest level,
/// and keeps the best least-squares fit. Q6_K tries 19; IQ4 tries 15, and one of the opposite sign.
template <class Format>
FEWBITS_INLINE fit fit_around_absmax(const u32* x, u32* codes) {
  constexpr int length = Format::group_length;
  constexpr int reach = Format::has_table ? 7 : 9;
  powers<Format> of_x;
  of_x.find(x);
  const vec signed_absmax = signed_absmax_of<length>(x);
  const vec lowest = splat_whole(Format::lowest_level);
  vec best_inverse =
      Format::has_table ? fdiv(splat(fp32_one), fdiv(signed_absmax, negated(lowest))) : fdiv(lowest, signed_absmax);
  moments sums = of_x.moments_at(x, best_inverse);
  vec scale = scale_of(sums);
  vec gain = fmul(scale, sums.cross);
  for (int k = -reach; k <= reach; ++k) {
    if (k == 0 && !Format::has_table) continue;
    const vec place = Format::has_table ? fadd(lowest, to_float(splat_signed(k))) : fsub(lowest, in_tenths(k));
    const vec inverse = fdiv(place, signed_absmax);
    sums = of_x.moments_at(x, inverse);
    const mask wins = both(is_positive(sums.square), fless(fmul(gain, sums.square), fmul(sums.cross, sums.cross)));
    const vec fitted = fdiv(sums.cross, sums.square);
    best_inverse = select(wins, inverse, best_inverse);
    scale = select(wins, fitted, scale);
    gain = select(wins, fmul(fitted, sums.cross), gain);
  }
  const mask is_empty = fless(magnitude(signed_absmax), splat_float(least_absmax));
  scale = select(is_empty, splat(0), scale);
  if constexpr (!Format::has_table) {
    keep_codes<Format>(codes, [&](int i) FEWBITS_HOT {
      return select(is_empty, splat(0), ggml_code<Format>(fmul(best_inverse, column(x, i))));
    });
  } else if constexpr (Format::groups == 1) {
    const vec inverse = inverse_or_zero(scale);
    keep_codes<Format>(codes, [&](int i) FEWBITS_HOT { return table_code(fmul(inverse, column(x, i))); });
  }
  return {scale, splat(0)};
}
