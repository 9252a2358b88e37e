// Turns random words into uniform, normal and truncated normal numbers. Every operation and its order is frozen;
// docs/reference/initialisation.md lists them.

// These work on quads, because one vector's chain of operations is too long for the CPU to overlap with the next.

/// A polynomial by Horner's rule, from the highest coefficient.
template <std::size_t Terms>
FEWBITS_INLINE quad evaluate(const u32 (&coefficients)[Terms], const quad& x) {
  const vec first = splat(coefficients[0]);
  quad sums = {first, first, first, first};
  FEWBITS_UNROLL
  for (std::size_t k = 1; k < Terms; ++k) {
    sums = each([&](vec sum, vec v) FEWBITS_HOT { return fadd(fmul(sum, v), splat(coefficients[k])); }, sums, x);
  }
  return sums;
}

/// sqrt(-2 ln p), for `p` up to 1 and not subnormal. It splits `p` into 2^exponent * (1 + fraction), with 1 + fraction
/// between sqrt(1/2) and sqrt(2).
FEWBITS_INLINE quad radius(const quad& p) {
  const quad exponents =
      each([](vec v) FEWBITS_HOT { return shift_signed(v - splat(polynomial::root_of_half), 23); }, p);
  const quad fractions =
      each([](vec v, vec exponent) FEWBITS_HOT { return fsub(v - (exponent << 23), splat(fp32_one)); }, p, exponents);
  const auto root = [](vec exponent, vec fraction, vec slope) FEWBITS_HOT {
    return fsqrt(fadd(fmul(fraction, slope), fmul(to_float(exponent), splat(polynomial::minus_two_ln2))));
  };
  return each(root, exponents, fractions, evaluate(polynomial::logarithm, fractions));
}

/// A uniform number in [2^-31, 1].
FEWBITS_INLINE vec open_unit(vec word) { return fmul(to_float((word >> 1) | splat(1)), splat(power_of_two<-31>)); }

/// `location + spread * z`.
FEWBITS_INLINE vec located(vec z, const distribution& law) {
  return fadd(splat(law.location), fmul(splat(law.spread), z));
}

/// Maps floats to integers in the same order, and back.
FEWBITS_INLINE vec in_order(vec x) { return x ^ (shift_signed(x, 31) >> 1); }

FEWBITS_INLINE vec bounded(vec x, const distribution& law) {
  return in_order(clamp_signed(in_order(x), in_order(splat(law.lowest)), in_order(splat(law.highest))));
}

/// Box and Muller's transform: each pair of words gives a radius and an angle, and so two numbers.
FEWBITS_INLINE four<wide> normal_pairs(const four<wide>& words, const distribution& law) {
  const quad turns = each([](wide w) FEWBITS_HOT { return high_words(w); }, words);
  const quad lengths = radius(each([](wide w) FEWBITS_HOT { return open_unit(low_words(w)); }, words));
  const quad angles =
      each([](vec turn) FEWBITS_HOT { return fmul(to_float(turn << 2), splat(power_of_two<-31>)); }, turns);
  const quad squares = scaled(angles, angles, /*divides=*/false);
  const quad sines = scaled(angles, evaluate(polynomial::sine, squares), /*divides=*/false);
  const auto pair = [&](vec turn, vec length, vec sine, vec cosine) FEWBITS_HOT {
    // The top two bits count quarter turns.
    const mask is_odd = is_negative(turn << 1);
    const vec signed_length = length ^ sign_of(turn);
    const vec x = fmul(signed_length, select(is_odd, sine ^ splat(fp32_sign), cosine));
    return join(located(x, law), located(fmul(signed_length, select(is_odd, cosine, sine)), law));
  };
  return each(pair, turns, lengths, sines, evaluate(polynomial::cosine, squares));
}

/// Inverts the distribution function from the nearer tail, so that far tails keep their precision.
FEWBITS_INLINE quad truncated_normals(const quad& words, const distribution& law) {
  const auto mass = [&](u32 outside, vec word)
                        FEWBITS_HOT { return fadd(splat(outside), fmul(open_unit(word), splat(law.mass))); };
  const quad below = each([&](vec word) FEWBITS_HOT { return mass(law.mass_below, word); }, words);
  const quad beyond = each([&](vec word) FEWBITS_HOT { return mass(law.mass_above, word ^ splat(UINT32_MAX)); }, words);
  const quad t = radius(each([](vec a, vec b) FEWBITS_HOT { return min_signed(a, b); }, below, beyond));
  const quad shortfall = scaled(evaluate(polynomial::quantile_numerator, t),
                                evaluate(polynomial::quantile_denominator, t), /*divides=*/true);
  const auto value = [&](vec length, vec less, vec a, vec b)
                         FEWBITS_HOT { return bounded(located(fsub(length, less) ^ sign_of(a - b), law), law); };
  return each(value, t, shortfall, below, beyond);
}

/// Replaces words with fp32 numbers, in whole pairs of quads.
inline void distribute(u32* words, i64 count, const distribution& given) {
  align_spills();
  distribution law = given;
  if (law.kind == distribution_kind::normal) {
    for (i64 i = 0; i < count; i += 2 * quad_size)
      put(bytes_of(words + i), /*non_temporal=*/false, normal_pairs(load_wides(bytes_of(words + i)), law));
  } else if (law.kind == distribution_kind::truncated_normal) {
    for (i64 i = 0; i < count; i += quad_size) {
      store_codes<u32>(bytes_of(words + i), truncated_normals(load_codes<u32>(bytes_of(words + i)), law),
                       /*non_temporal=*/false);
    }
  } else {
    for (i64 i = 0; i < count; i += lanes) {
      const vec unit = fmul(to_float(load(words + i) >> 8), splat(power_of_two<-24>));
      store(words + i, bounded(located(unit, law), law));
    }
  }
}
