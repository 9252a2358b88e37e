// The dequantize kernel: `(code - zero point) * scale`, stored or added to the output.

/// `float(code - zero point)` for a quad of integers.
template <class Code>
FEWBITS_INLINE quad differences(const quad& codes, const quad& zeros) {
  const auto difference = [](vec code, vec zero) FEWBITS_HOT {
    if constexpr (is_small_integer<Code>) return to_float(code - zero);
    return to_single(fsub(biased_double(code), biased_double(zero)));
  };
  return each(difference, codes, zeros);
}

template <class Code, broadcast Broadcast>
FEWBITS_INLINE quad load_dequantized(const byte* in, const qparam_reader& scales, const qparam_reader& zero_points,
                                     i64 i) {
  if constexpr (is_mapped<Code>) {
    return mapper<Code>::values(load_codes<typename mapper<Code>::code>(in), qparams_at<Broadcast>(scales, i),
                                zeros_at<Code, Broadcast>(zero_points, i));
  } else if constexpr (format<Code>::is_float) {
    return scaled(load_floats<Code>(in), qparams_at<Broadcast>(scales, i), /*divides=*/false);
  } else {
    return scaled(differences<Code>(load_codes<Code>(in), qparams_at<Broadcast>(zero_points, i)),
                  qparams_at<Broadcast>(scales, i), /*divides=*/false);
  }
}

/// Stores dequantized values. Float codes may give any NaN, which `store_results` makes canonical. Integer codes give
/// NaN only from an MX scale that is NaN. That one is already canonical, so only the scalar target, which converts in
/// software, must look for it.
template <class Code, class Out, broadcast Broadcast>
FEWBITS_INLINE void store_dequantized(byte* out, const quad& x, bool non_temporal) {
  constexpr bool may_be_mx =
      (std::is_same_v<Code, std::int8_t> || std::is_same_v<Code, lane_code>)&&Broadcast != broadcast::uniform;
  if constexpr (format<Code>::is_float || (may_be_mx && lanes == 1)) {
    store_results<Out, /*Stochastic=*/false>(out, x, no_dither(), non_temporal);
  } else {
    store_floats<Out, /*Stochastic=*/false, /*HasNaN=*/false>(out, x, no_dither(), /*saturates=*/false, non_temporal);
  }
}

/// Adds `x` to an fp64 output in fp64, so that the output loses no precision.
FEWBITS_INLINE wide add_to_double(wide held, vec x) {
  const wide sum = fadd(held, to_double(x));
  const mask nan = above(sticky_high(low_words(sum), high_words(sum)), splat(fp64_infinity_high));
  return FEWBITS_RARELY(any(nan)) ? select(nan, to_double(splat(fp32_nan)), sum) : sum;
}

/// `out += x`.
template <class Out>
FEWBITS_INLINE void add_quad(byte* out, const quad& x) {
  // Here the output is read too, and it is a larger stream than the codes.
  prefetch_elements<Out>(out, prefetch_distance / 2);
  if constexpr (std::is_same_v<Out, double>) {
    put(out, /*non_temporal=*/false,
        each([](wide held, vec v) FEWBITS_HOT { return add_to_double(held, v); }, load_wides(out), x));
  } else {
    const auto add = [](vec held, vec v) FEWBITS_HOT { return fadd(held, v); };
    store_results<Out, /*Stochastic=*/false>(out, each(add, load_floats<Out>(out), x), no_dither(),
                                             /*non_temporal=*/false);
  }
}

/// The dequantize kernel. If it `Adds`, it accumulates into the output.
template <class Code, class Out, broadcast Broadcast, bool Adds>
faults dequantize(const span& work, const span_qparams& qparams, const code_rule& rule) {
  if (hands_over<Code, Out>(work) && qparams.kind != broadcast::ragged)
    return streaming::dequantize<Code, Out, Broadcast, Adds>(work, qparams, rule);
  qparam_reader factors = reader_of(qparams.factors, qparams, Broadcast);
  qparam_reader zero_points = reader_of(qparams.zeros, qparams, Broadcast);
  const bool non_temporal = work.stores_non_temporal;
  constexpr bool may_shift = may_shift_exponents<Out, Code, Broadcast> && !Adds;
  [[maybe_unused]] const bool shifts = may_shift && has_plain_powers<Broadcast>(qparams, work.count);
  for_each_quad<Code, Out>(work, [&](const byte* in, byte* out, i64 i) FEWBITS_HOT {
    if constexpr (may_shift) {
      if (shifts && dequantize_by_shifting<Code, Broadcast>(in, out, factors, i, non_temporal)) return;
    }
    const quad x = load_dequantized<Code, Broadcast>(in, factors, zero_points, i);
    if constexpr (Adds) {
      add_quad<Out>(out, x);
    } else {
      store_dequantized<Code, Out, Broadcast>(out, x, non_temporal);
    }
  });
  return 0;
}

/// As `quantizers`.
template <class Code, class Out, bool Adds, bool IsUniform>
constexpr coding_kernels dequantizers = {{dequantize<Code, Out, compiled<broadcast::each, IsUniform>, Adds>,
                                          dequantize<Code, Out, compiled<broadcast::aligned, IsUniform>, Adds>,
                                          dequantize<Code, Out, compiled<broadcast::ragged, IsUniform>, Adds>}};
