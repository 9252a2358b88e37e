// Quantizing and dequantizing one after the other, with the codes or the values between them in registers.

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
    // If even the farthest code stays in the range of `to_integer`, no tile needs a check.
    const vec farthest = fmul(scales.first, splat(power_of_two<format<In>::bits>));
    if (!any_beyond(steps_of<Features>({farthest, farthest, farthest, farthest}, qparams_at<after>(factors, 0), rule),
                    power_of_two<21>)) {
      new_zeros.first = new_zeros.first + splat(integer_magic);
      return recode(std::true_type{});
    }
  }
  return recode(std::false_type{});
}

/// The value of the float code that `v` rounds to, if it is not NaN.
template <class Code, bool Stochastic>
FEWBITS_INLINE vec rounded_to(vec v, vec dither) {
  vec size = size_in<Code>(v, true);
  if constexpr (Stochastic) {
    size = decode<Code>(encode_size<Code, true>(v, dither, true));
  } else {
    const vec magic = exponent_in<Code>(size) + splat((23 - format<Code>::mantissa_bits) << 23);
    size = fsub(fadd(size, magic), magic);
  }
  return format<Code>::has_negative_zero ? size | sign_of(v) : select(equal(size, splat(0)), size, size | sign_of(v));
}

/// The entries of one scheme, for the way there and the way back.
struct round_trip {
  qparam_reader factors;
  qparam_reader zeros;  // with their bias
  qparam_reader scales;
};

template <broadcast Broadcast>
FEWBITS_INLINE round_trip round_trip_of(const span_qparams& there, const span_qparams& back) {
  return round_trip{reader_of(there.factors, there, Broadcast), reader_of(there.zeros, there, Broadcast),
                    reader_of(back.factors, back, Broadcast)};
}

/// What the tile at element `i` comes back as. `clipped` gets 1 for each element that is clamped on the way.
template <class Code, broadcast Broadcast, unsigned Features, std::enable_if_t<!is_mapped<Code>, int> = 0>
FEWBITS_INLINE quad restored(const quad& x, const round_trip& trip, i64 i, const wide& dithers, code_rule rule,
                             quad& clipped) {
  constexpr bool stochastic = (Features & feature::draws) != 0;
  const quad v = steps_of<Features>(x, qparams_at<Broadcast>(trip.factors, i), rule);
  quad steps;
  if constexpr (format<Code>::is_float) {
    const auto round = [](vec a, vec dither) FEWBITS_HOT { return rounded_to<Code, stochastic>(a, dither); };
    steps = each(round, v, stochastic ? one_to_a_lane(dithers) : v);
    clipped = each([](vec a) FEWBITS_HOT { return one_if(above(magnitude(a), splat(largest_pattern<Code>))); }, v);
    if (FEWBITS_RARELY(any_nan(v))) {
      const vec nan = splat(format<Code>::has_nan ? fp32_nan : 0);
      steps = each([&](vec a, vec step) FEWBITS_HOT { return select(is_nan(a), nan, step); }, v, steps);
      clipped = each([](vec a, vec flag) FEWBITS_HOT { return select(is_nan(a), splat(0), flag); }, v, clipped);
    }
  } else if constexpr (is_small_integer<Code>) {
    // Moving the bounds by the zero point leaves a float, from which only the magic must be taken.
    const auto clamp = [&](vec sum, vec zero) FEWBITS_HOT {
      return clamp_signed(sum, splat_signed(rule.qmin) - zero, splat_signed(rule.qmax) - zero);
    };
    const quad sums = magic_sums(rounded_by_draws<Features>(v, dithers));
    const quad kept = each(clamp, sums, qparams_at<Broadcast>(trip.zeros, i));
    clipped = each([](vec sum, vec code) FEWBITS_HOT { return min_unsigned(sum ^ code, splat(1)); }, sums, kept);
    steps = each([](vec code) FEWBITS_HOT { return fsub(code, splat(integer_magic)); }, kept);
  } else {
    const quad zeros = qparams_at<Broadcast>(trip.zeros, i);
    const quad codes = integer_codes<Code, Features>(v, zeros, dithers, rule);
    clipped = clipped_large_codes(v, zeros, codes);
    steps = differences<Code>(codes, zeros);
  }
  return scaled(steps, qparams_at<Broadcast>(trip.scales, i), false);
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
