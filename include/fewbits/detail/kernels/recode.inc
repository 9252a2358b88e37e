// `requantize` (dequantize, then quantize) and `fake_quantize` (the reverse). What lies between stays in registers.

template <class In, class Code, unsigned Features, bool IsFromUniform, bool IsToUniform>
faults requantize(const span& work, const span_qparams& from, const span_qparams& to, const code_rule& given) {
  constexpr broadcast before = compiled<broadcast::any, IsFromUniform>;
  constexpr broadcast after = compiled<broadcast::any, IsToUniform>;
  const code_rule rule = given;
  qparam_reader scales = reader_of(from.factors, from, before);
  qparam_reader old_zeros = reader_of(from.zeros, from, before);
  qparam_reader factors = reader_of(to.factors, to, after);
  qparam_reader new_zeros = reader_of(to.zeros, to, after);
  const bool non_temporal = work.stores_non_temporal;
  const auto recode = [&](auto is_bounded) FEWBITS_HOT {
    for_each_quad<In, Code>(work, [&](const byte* in, byte* out, i64 i) FEWBITS_HOT {
      quantize_quad<Code, Features | feature::zero_points, decltype(is_bounded)::value>(
          out, load_dequantized<In, before>(in, scales, old_zeros, i), qparams_at<after>(factors, i),
          zeros_at<Code, after>(new_zeros, i), no_dither(), rule, non_temporal);
    });
    return faults{};
  };
  if constexpr (IsFromUniform && IsToUniform && is_small_integer<In> && is_small_integer<Code> && lanes > 1) {
    // If even the code farthest from its zero point lands in the range of `to_integer`, no quad needs a check. The
    // bounded form takes zero points without their bias, so that is added back.
    const vec farthest = fmul(scales.first, splat(power_of_two<format<In>::bits>));
    if (!any_beyond(over_scales<Features>(repeated(farthest), qparams_at<after>(factors, 0), rule), power_of_two<21>)) {
      new_zeros.first = new_zeros.first + splat(integer_magic);
      return recode(std::true_type{});
    }
  }
  return recode(std::false_type{});
}

/// Rounds `v`, which is not NaN, to the float type `Code` with saturation, and returns the result as fp32.
template <class Code, bool Stochastic>
FEWBITS_INLINE vec rounded_to(vec v, vec dither) {
  vec size = clamped_magnitude<Code>(v, /*saturates=*/true);
  if constexpr (Stochastic) {
    size = decode<Code>(encode_magnitude<Code, /*Stochastic=*/true>(v, dither, /*saturates=*/true));
  } else {
    const vec magic = exponent_in<Code>(size) + splat((23 - format<Code>::mantissa_bits) << 23);
    size = fsub(fadd(size, magic), magic);
  }
  return format<Code>::has_negative_zero ? size | sign_of(v) : select(equal(size, splat(0)), size, size | sign_of(v));
}

/// One scheme's qparams, both for quantizing (`there`) and for dequantizing (`back`).
struct round_trip {
  qparam_reader factors;
  qparam_reader zeros;  // with their bias
  qparam_reader scales;
};

template <broadcast Broadcast>
FEWBITS_INLINE round_trip round_trip_of(const span_qparams& there, const span_qparams& back) {
  return round_trip{/*factors=*/reader_of(there.factors, there, Broadcast),
                    /*zeros=*/reader_of(there.zeros, there, Broadcast),
                    /*scales=*/reader_of(back.factors, back, Broadcast)};
}

/// Quantizes and dequantizes the quad at element `i`. `clipped` gets 1 for each element that is clamped on the way.
template <class Code, broadcast Broadcast, unsigned Features, std::enable_if_t<!is_mapped<Code>, int> = 0>
FEWBITS_INLINE quad restored(const quad& x, const round_trip& trip, i64 i, const wide& dithers, code_rule rule,
                             quad& clipped) {
  constexpr bool stochastic = (Features & feature::draws) != 0;
  const quad v = over_scales<Features>(x, qparams_at<Broadcast>(trip.factors, i), rule);
  quad levels;
  if constexpr (format<Code>::is_float) {
    const auto round = [](vec a, vec dither) FEWBITS_HOT { return rounded_to<Code, stochastic>(a, dither); };
    levels = each(round, v, stochastic ? widen_dither(dithers) : v);
    clipped = each([](vec a) FEWBITS_HOT { return one_if(above(magnitude(a), splat(largest_pattern<Code>))); }, v);
    if (FEWBITS_RARELY(any_nan(v))) {
      const vec nan = splat(format<Code>::has_nan ? fp32_nan : 0);
      levels = each([&](vec a, vec level) FEWBITS_HOT { return select(is_nan(a), nan, level); }, v, levels);
      clipped = each([](vec a, vec flag) FEWBITS_HOT { return select(is_nan(a), splat(0), flag); }, v, clipped);
    }
  } else if constexpr (is_small_integer<Code>) {
    // The zero point is subtracted from the bounds instead of added to the sum. The clamped sum is then still the float
    // `integer_magic + (code - zero point)`, and one float subtraction gives the difference.
    const auto clamp = [&](vec sum, vec zero) FEWBITS_HOT {
      return clamp_signed(sum, splat_signed(rule.qmin) - zero, splat_signed(rule.qmax) - zero);
    };
    const quad sums = rounded_sums<Features>(v, dithers, repeated(splat(0)));
    const quad kept = each(clamp, sums, qparams_at<Broadcast>(trip.zeros, i));
    clipped = each([](vec sum, vec code) FEWBITS_HOT { return min_unsigned(sum ^ code, splat(1)); }, sums, kept);
    levels = each([](vec code) FEWBITS_HOT { return fsub(code, splat(integer_magic)); }, kept);
  } else {
    const quad zeros = qparams_at<Broadcast>(trip.zeros, i);
    const quad codes = integer_codes<Code, Features>(v, zeros, dithers, rule);
    clipped = clipped_large_codes(v, zeros, codes);
    levels = differences<Code>(codes, zeros);
  }
  return scaled(levels, qparams_at<Broadcast>(trip.scales, i), /*divides=*/false);
}

template <class Code, broadcast Broadcast, unsigned Features, std::enable_if_t<is_mapped<Code>, int> = 0>
FEWBITS_INLINE quad restored(const quad& x, const round_trip& trip, i64 i, const wide& dithers, code_rule rule,
                             quad& clipped) {
  const auto zeros = zeros_at<Code, Broadcast>(trip.zeros, i);
  const quad codes =
      mapper<Code>::template codes<Features>(x, qparams_at<Broadcast>(trip.factors, i), zeros, dithers, rule, clipped);
  return mapper<Code>::values(codes, qparams_at<Broadcast>(trip.scales, i), zeros);
}

template <class In, class Code, class Out, unsigned Features, bool IsUniform>
faults fake_quantize(const span& work, const span_qparams& there, const span_qparams& back, const code_rule& given) {
  constexpr broadcast kind = compiled<broadcast::any, IsUniform>;
  const code_rule rule = given;
  const bool reports = (Features & feature::reporting) != 0 && rule.reports_non_finite;
  round_trip trip = round_trip_of<kind>(there, back);
  const bool non_temporal = work.stores_non_temporal;
  faults found = overflow_if_asked<In, Code, Out, kind, Features>(work, there, rule);
  for_each_dithered_quad<In, Out, Features>(work, [&](const byte* in, byte* out, i64 i, wide dithers) FEWBITS_HOT {
    const quad x = load_floats<In>(in);
    if (reports && any_beyond(x, fp32_largest)) found = found_non_finite;
    quad unused;
    store_dequantized<Code, Out, kind>(out, restored<Code, kind, Features>(x, trip, i, dithers, rule, unused),
                                       non_temporal);
  });
  return found;
}
