// Quantize and dequantize.

template <class Code>
constexpr bool is_small_integer = format<Code>::is_integer&& format<Code>::bits <= 16;

FEWBITS_INLINE quad scaled(const quad& x, const quad& factors, bool divides) {
  if (divides) return each([](vec v, vec scale) FEWBITS_HOT { return fdiv(v, scale); }, x, factors);
  return each([](vec v, vec reciprocal) FEWBITS_HOT { return fmul(reciprocal, v); }, x, factors);
}

/// The whole number that stochastic rounding picks.
FEWBITS_INLINE vec round_by_draw(vec v, vec nudge) {
  const vec whole = ftrunc(v);
  const vec magic = splat(power_of_two<7>);  // its last place is 2^-16
  const vec nudged = fadd(magnitude(fsub(v, whole)), magic) + nudge;
  return select(above(nudged, splat(power_of_two<7> + 0xFFFF)), fadd(whole, sign_of(v) | splat(fp32_one)), whole);
}

/// `rne(v) + zero point`, exact for 16-bit codes and otherwise far out on the right side. NaN counts as 0.
FEWBITS_INLINE quad small_sums(const quad& v, const quad& biased_zeros) {
  const vec magic = splat(integer_magic);
  quad sums = each([&](vec x) FEWBITS_HOT { return fadd(x, magic); }, v);
  // Positive patterns are in order at any size. Negative ones and NaN have bits that the magic's exponent lacks.
  if (FEWBITS_RARELY(any_common((sums.a | sums.b) | (sums.c | sums.d), splat(~integer_magic & 0xFF800000)))) {
    sums = each([&](vec sum) FEWBITS_HOT { return select(is_nan(sum), magic, max_signed(sum, splat(0))); }, sums);
  }
  return each([](vec sum, vec zero) FEWBITS_HOT { return sum + zero; }, sums, biased_zeros);
}

/// 2^52 + 2^31 + `value`, exactly.
FEWBITS_INLINE wide biased_double(vec value) { return join(value ^ splat(fp32_sign), splat(fp64_power_high<52>)); }

/// `rne(v) + zero` as a 64-bit integer, exact for 32-bit codes. NaN counts as 0.
FEWBITS_INLINE product large_sum(vec v, vec zero) {
  const vec bounded = select(is_nan(v), splat(0), sign_of(v) | min_signed(magnitude(v), splat(power_of_two<34>)));
  // 1.5 * 2^52 rounds in fp64 as `integer_magic` does in fp32.
  const vec magic_high = splat(fp64_power_high<52> | fp64_quiet_high);
  const wide rounded = fadd(to_double(bounded), join(splat(0), magic_high));
  const wide sum = fadd(rounded, fsub(biased_double(zero), biased_double(splat(0))));
  return {high_words(sum) - magic_high, low_words(sum)};
}

FEWBITS_INLINE vec large_code(vec v, vec zero, i32 qmin, i32 qmax) {
  const product sum = large_sum(v, zero);
  return clamp_signed(saturate_to_32<true>(sum.low, sum.high), splat_signed(qmin), splat_signed(qmax));
}

/// Quantizes and stores a tile. It `IsBounded` if its scales were chosen from it, and then its zeros have no bias.
template <class Code, unsigned Features, bool IsBounded>
FEWBITS_INLINE void quantize_tile(byte* out, const quad& x, const quad& factors, const quad& zeros, const wide& nudges,
                                  code_rule rule, bool bypasses) {
  constexpr bool stochastic = (Features & feature::draws) != 0;
  quad v = scaled(x, factors, (Features & feature::division) != 0 && rule.divides);
  if constexpr (format<Code>::is_float) {
    if (IsBounded || !FEWBITS_RARELY(any_nan(v)))
      return store_floats<Code, stochastic, false>(out, v, nudges, true, bypasses);
    const auto signed_nan = [](vec a, vec b) FEWBITS_HOT { return select(is_nan(a), sign_of(b) | splat(fp32_nan), a); };
    store_floats<Code, stochastic, true>(out, each(signed_nan, v, x), nudges, true, bypasses);
  } else {
    if constexpr (stochastic)
      v = each([](vec a, vec nudge) FEWBITS_HOT { return round_by_draw(a, nudge); }, v, one_to_a_lane(nudges));
    if constexpr (is_small_integer<Code>) {
      v = IsBounded ? each([](vec a, vec zero) FEWBITS_HOT { return to_integer(a) + zero; }, v, zeros)
                    : small_sums(v, zeros);
      const auto clamp = [&](vec a)
                             FEWBITS_HOT { return clamp_signed(a, splat_signed(rule.qmin), splat_signed(rule.qmax)); };
      if constexpr ((Features & feature::clamping) != 0 || format<Code>::bits < 8) v = each(clamp, v);
    } else {
      v = each([&](vec a, vec zero) FEWBITS_HOT { return large_code(a, zero, rule.qmin, rule.qmax); }, v, zeros);
    }
    store_codes<Code>(out, v, bypasses);
  }
}

template <class In, class Code, spread Spread, unsigned Features>
faults quantize(const run& work, const entries& table, const code_rule& given) {
  const code_rule rule = given;
  const bool reports = (Features & feature::reporting) != 0 && rule.reports_non_finite;
  entry_reader factors = reader_of(table.factors, table, Spread);
  entry_reader zero_points = reader_of(table.zeros, table, Spread);
  nudger draws = nudger_of<Features>(work.draws[0]);
  const bool bypasses = work.bypasses_cache;
  faults found = 0;
  for_each_tile<In, Code>(work, [&](const byte* in, byte* out, i64 i) FEWBITS_HOT {
    const wide nudges = nudges_at<Features>(draws, i);
    const quad x = load_floats<In>(in);
    if (reports && any_beyond(x, fp32_largest)) found = found_non_finite;
    quantize_tile<Code, Features, false>(out, x, entries_at<Spread>(factors, i),
                                         format<Code>::is_float ? x : entries_at<Spread>(zero_points, i), nudges, rule,
                                         bypasses);
  });
  return found;
}

/// 1 for each element that `quantize` would clamp.
template <class Code>
FEWBITS_INLINE quad clipped(const quad& v, const quad& zeros, code_rule rule) {
  const auto moved = [&](vec code) FEWBITS_HOT {
    return clamp_signed(code, splat_signed(rule.qmin), splat_signed(rule.qmax)) ^ code;
  };
  const auto flag = [&](vec a, vec zero) FEWBITS_HOT {
    if constexpr (format<Code>::is_float) {
      return select(is_nan(a), splat(0), one_if(above(magnitude(a), splat(largest_pattern<Code>))));
    } else if constexpr (is_small_integer<Code>) {
      return min_unsigned(moved(a), splat(1));
    } else {
      const product sum = large_sum(a, zero);
      return min_unsigned(moved(sum.low) | excess<true>(sum.low, sum.high), splat(1));
    }
  };
  return each(flag, is_small_integer<Code> ? small_sums(v, zeros) : v, zeros);
}

/// How many elements `quantize` would clamp. The count may end inside a tile, which is still read whole.
template <class In, class Code, spread Spread>
unsigned count_clipped(const run& work, const entries& table, const code_rule& given) {
  const code_rule rule = given;
  entry_reader factors = reader_of(table.factors, table, Spread);
  entry_reader zero_points = reader_of(table.zeros, table, Spread);
  vec counts = splat(0);
  for (i64 i = 0; i < work.count; i += tile) {
    const quad v = scaled(load_floats<In>(work.at[0] + bytes_for<In>(i)), entries_at<Spread>(factors, i), rule.divides);
    quad flags = clipped<Code>(v, entries_at<Spread>(zero_points, i), rule);
    if (FEWBITS_RARELY(work.count - i < tile)) {
      const auto real = [&](vec flag, int start)
                            FEWBITS_HOT { return select(first_lanes(work.count - i - start), flag, splat(0)); };
      flags = each(real, flags, starts);
    }
    counts = counts + (flags.a + flags.b) + (flags.c + flags.d);
  }
  return static_cast<unsigned>(sum_of_lanes(counts));
}

/// `float(code - zero point)` for a tile.
template <class Code, spread Spread>
FEWBITS_INLINE quad load_differences(const byte* in, const entry_reader& zero_points, i64 i) {
  if constexpr (format<Code>::is_float) {
    return load_floats<Code>(in);
  } else {
    const auto difference = [](vec code, vec zero) FEWBITS_HOT {
      if constexpr (is_small_integer<Code>) return to_float(code - zero);
      return to_single(fsub(biased_double(code), biased_double(zero)));
    };
    return each(difference, load_codes<Code>(in), entries_at<Spread>(zero_points, i));
  }
}

/// Adds to fp64 in fp64, so that the output loses nothing.
FEWBITS_INLINE wide add_to_double(wide held, vec x) {
  const wide sum = fadd(held, to_double(x));
  const mask nan = above(sticky_high(low_words(sum), high_words(sum)), splat(fp64_infinity_high));
  return FEWBITS_RARELY(any(nan)) ? select(nan, to_double(splat(fp32_nan)), sum) : sum;
}

template <class Code, class Out, spread Spread, bool Adds>
faults dequantize(const run& work, const entries& table, const code_rule& /*rule*/) {
  entry_reader factors = reader_of(table.factors, table, Spread);
  entry_reader zero_points = reader_of(table.zeros, table, Spread);
  const bool bypasses = work.bypasses_cache;
  for_each_tile<Code, Out>(work, [&](const byte* in, byte* out, i64 i) FEWBITS_HOT {
    const quad x = scaled(load_differences<Code, Spread>(in, zero_points, i), entries_at<Spread>(factors, i), false);
    if constexpr (Adds && std::is_same_v<Out, double>) {
      put(out, false, each([](wide held, vec v) FEWBITS_HOT { return add_to_double(held, v); }, load_wides(out), x));
    } else if constexpr (Adds) {
      const auto add = [](vec held, vec v) FEWBITS_HOT { return fadd(held, v); };
      store_results<Out, false>(out, each(add, load_floats<Out>(out), x), no_nudges(), false);
    } else if constexpr (format<Code>::is_float) {
      store_results<Out, false>(out, x, no_nudges(), bypasses);
    } else {
      store_floats<Out, false, false>(out, x, no_nudges(), false, bypasses);
    }
  });
  return 0;
}

/// What is compiled for `Spread`. With one lane, `ragged` is as quick as the others.
template <spread Spread, bool IsUniform>
constexpr spread compiled = IsUniform    ? spread::uniform
                            : lanes == 1 ? spread::ragged
                                         : Spread;

template <class In, class Code, unsigned Features, bool IsUniform>
constexpr coding_kernels quantizers = {{quantize<In, Code, compiled<spread::each, IsUniform>, Features>,
                                        quantize<In, Code, compiled<spread::aligned, IsUniform>, Features>,
                                        quantize<In, Code, compiled<spread::ragged, IsUniform>, Features>}};

template <class In, class Code, bool IsUniform>
constexpr coding_kernels clip_counters = {{count_clipped<In, Code, compiled<spread::each, IsUniform>>,
                                           count_clipped<In, Code, compiled<spread::aligned, IsUniform>>,
                                           count_clipped<In, Code, compiled<spread::ragged, IsUniform>>}};

template <class Code, class Out, bool Adds, bool IsUniform>
constexpr coding_kernels dequantizers = {{dequantize<Code, Out, compiled<spread::each, IsUniform>, Adds>,
                                          dequantize<Code, Out, compiled<spread::aligned, IsUniform>, Adds>,
                                          dequantize<Code, Out, compiled<spread::ragged, IsUniform>, Adds>}};
