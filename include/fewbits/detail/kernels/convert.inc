// Conversion between float types. A quad of ordinary values is rounded in registers by `store_floats`. A quad that
// needs more care, such as one with a NaN or with an overflow to report, falls back to `convert_any`.

/// The fallback: converts a quad through fp64, and is right for any values and any options.
template <class In, class Out>
FEWBITS_NOINLINE faults convert_any(const byte* in, byte* out, const u32* dithers, conversion rule) {
  align_spills();
  faults found = 0;
  u64 values[quad_size];
  u32 codes[quad_size];
  if constexpr (std::is_same_v<In, double>) {
    copy_bytes(values, in, sizeof values);
  } else {
    put(bytes_of(values), /*non_temporal=*/false, to_doubles(load_floats<In>(in)));
  }
  for (int start = 0; start < quad_size; start += lanes) {
    const wide x = load_wide(values + start);
    const vec key = sticky_high(low_words(x), high_words(x));
    if (rule.reports_non_finite && any(above(key, splat(fp64_infinity_high - 1)))) found |= found_non_finite;
    if constexpr (std::is_same_v<Out, double>) {
      const vec quiet = select(above(key, splat(fp64_infinity_high)), splat(fp64_quiet_high), splat(0));
      store_wide(out + bytes_for<Out>(start), join(low_words(x), high_words(x) | quiet));
    } else {
      store(codes + start, encode_any<Out>(x, dithers == nullptr ? nullptr : dithers + start, rule, found));
    }
  }
  if constexpr (!std::is_same_v<Out, double>)
    store_codes<Out>(out, load_codes<u32>(bytes_of(codes)), /*non_temporal=*/false);
  return found;
}

/// Narrows fp64 to fp32 by rounding to odd at 12 bits of mantissa: the last bit kept is set if any dropped bit was.
/// Rounding that to nearest, in any type of 16 bits or fewer, gives the same as rounding the fp64 number directly.
FEWBITS_INLINE vec to_odd_single(wide x) {
  const vec high = high_words(x) | min_unsigned(low_words(x), splat(1));
  const vec dropped = splat(0xFF);  // adding this to the dropped byte carries into the last place unless it is 0
  return to_single(join(splat(0), (high | ((high & dropped) + dropped)) & splat(~0xFFU)));
}

/// Loads a quad of fp64 numbers as fp32, such that a second rounding, to 16 bits or fewer, is still correct. Double
/// rounding goes wrong only if the first rounding lands on a tie of the second, and every such tie ends in 12 zero
/// bits. So the CPU's conversion is enough unless a result ends that way.
FEWBITS_INLINE quad load_for_narrowing(const byte* in) {
  const quad x = load_floats<double>(in);
  const quad low_bits = each([](vec v) FEWBITS_HOT { return v & splat(0xFFF); }, x);
  const vec least = min_signed(min_signed(low_bits.a, low_bits.b), min_signed(low_bits.c, low_bits.d));
  if (!FEWBITS_RARELY(any(equal(least, splat(0))))) return x;
  return each([](wide w) FEWBITS_HOT { return to_odd_single(w); }, load_wides(in));
}

/// The conversion kernel. `MayCheck` says that the call has an option which concerns large or non-finite values: to
/// saturate, or to report them.
template <class In, class Out, unsigned Features, bool MayCheck>
faults convert(const span& work, const conversion& given) {
  if (hands_over<In, Out, Features>(work)) return streaming::convert<In, Out, Features, MayCheck>(work, given);
  const conversion rule = given;
  if constexpr (std::is_same_v<In, float> && std::is_same_v<Out, bf16>) {
    const bool checks = MayCheck && (rule.saturates || rule.reports_overflow || rule.reports_non_finite);
    // Only for long spans under `generator::ars7`. Philox, the default, goes on below.
    if (!checks && try_ars_table<Features>(work)) return 0;
  }
  constexpr bool stochastic = (Features & feature::draws) != 0;
  constexpr bool from_double = std::is_same_v<In, double>;
  // Stochastic rounding needs the 16 bits below the output's last place. For bf16 those are the low half of the fp32
  // number, so fp64 may go through fp32. For no other output type do they survive that.
  constexpr bool needs_double =
      from_double && (std::is_same_v<Out, double> || (stochastic && !std::is_same_v<Out, bf16>));
  faults found = 0;
  const auto fall_back = [&](const byte* in, byte* out, const wide& dithers) FEWBITS_HOT {
    u32 words[quad_size];
    if (stochastic) store_codes<u32>(bytes_of(words), widen_dither(dithers), /*non_temporal=*/false);
    found |= convert_any<In, Out>(in, out, stochastic ? words : nullptr, rule);
  };
  if constexpr (needs_double || !format<Out>::is_signed) {
    for_each_dithered_quad<In, Out, Features>(
        work, [&](const byte* in, byte* out, i64 /*i*/, wide dithers) FEWBITS_HOT { fall_back(in, out, dithers); });
  } else if constexpr (has_byte_kernels<In> && std::is_same_v<Out, bf16> && !MayCheck) {
    const bool non_temporal = work.stores_non_temporal;
    for_each_quad<In, Out>(work, [&](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
      const wide exact = load_as_bf16<In, 16>(in);
      put(out, non_temporal, exact.first, exact.second);
    });
  } else {
    constexpr bool rounds_twice = from_double && !stochastic && format<Out>::bits < 32;
    constexpr bool rounds_in_bytes = std::is_same_v<In, bf16> && has_byte_kernels<Out> && !stochastic;
    constexpr bool loads_quiet_nan = !std::is_same_v<In, float> && !std::is_same_v<In, bf16>;
    // Whether the loads and stores alone give the right NaN, so that no quad need be tested for one.
    constexpr bool keeps_nan = std::is_same_v<Out, double> || (std::is_same_v<Out, float> && loads_quiet_nan) ||
                               (is_native<Out> && !stochastic && !rounds_twice);
    // In types with NaN but no infinity, NaN is the pattern after the largest value. Rounding to nearest sends a NaN
    // input there anyway, unless it saturates.
    constexpr bool overflows_to_nan =
        format<Out>::has_nan && !format<Out>::has_infinity && !MayCheck && !rounds_twice && !stochastic;
    using narrower = std::conditional_t<std::is_same_v<Out, double>, float, Out>;
    const bool saturates = MayCheck && rule.saturates;
    const bool checks_magnitude =
        MayCheck && (rule.reports_overflow || rule.reports_non_finite || (saturates && format<Out>::bits >= 16));
    const bool non_temporal = work.stores_non_temporal;
    for_each_dithered_quad<In, Out, Features>(work, [&](const byte* in, byte* out, i64 /*i*/,
                                                        wide dithers) FEWBITS_HOT {
      const quad x = rounds_twice ? load_for_narrowing(in) : load_floats<In>(in);
      if constexpr (!MayCheck && std::is_same_v<Out, bf16>) {
        if (FEWBITS_RARELY(any_nan(x)))
          return store_floats<Out, stochastic, /*HasNaN=*/false>(out, quiet_for_bf16(x), dithers,
                                                                 /*saturates=*/false, non_temporal);
      } else if constexpr (MayCheck || (!keeps_nan && !overflows_to_nan)) {
        const auto has_nan = [&]() FEWBITS_HOT { return rounds_in_bytes ? any_non_finite(load_wide(in)) : any_nan(x); };
        if (FEWBITS_RARELY(checks_magnitude ? any_beyond(x, largest_pattern<narrower>) : !keeps_nan && has_nan()))
          return fall_back(in, out, dithers);
      }
      if constexpr (rounds_in_bytes) {
        const vec floor = floors_under<Out>(splat(in_both_halves(bf16_power(0))));
        store_from_bf16<Out>(out, load_wide(in), {floor, floor}, saturates, non_temporal);
      } else {
        store_floats<Out, stochastic, /*HasNaN=*/false>(out, x, dithers, saturates, non_temporal);
      }
    });
  }
  return found;
}
