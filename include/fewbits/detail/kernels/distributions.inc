// Random words to random numbers. Every operation and its order is frozen; docs/initialisation.md lists them.

template <std::size_t Terms>
FEWBITS_INLINE vec evaluate(const u32 (&coefficients)[Terms], vec x) {
  vec sum = splat(coefficients[0]);
  FEWBITS_UNROLL
  for (std::size_t k = 1; k < Terms; ++k) sum = fadd(fmul(sum, x), splat(coefficients[k]));
  return sum;
}

/// sqrt(-2 ln p), for normal numbers up to 1.
FEWBITS_INLINE vec radius(vec p) {
  const vec exponent = shift_right_signed<23>(p - splat(polynomial::root_of_half));
  const vec fraction = fsub(p - shift_left<23>(exponent), splat(fp32_one));
  const vec whole_part = fmul(to_float(exponent), splat(polynomial::minus_two_ln2));
  return fsqrt(fadd(fmul(fraction, evaluate(polynomial::logarithm, fraction)), whole_part));
}

/// A number in [2^-31, 1].
FEWBITS_INLINE vec open_unit(vec word) {
  return fmul(to_float(shift_right<1>(word) | splat(1)), splat(power_of_two<-31>));
}

FEWBITS_INLINE vec located(vec z, const distribution& law) {
  return fadd(splat(law.location), fmul(splat(law.spread), z));
}

/// Maps floats to integers in the same order, and back.
FEWBITS_INLINE vec in_order(vec x) { return x ^ shift_right<1>(shift_right_signed<31>(x)); }

FEWBITS_INLINE vec bounded(vec x, const distribution& law) {
  return in_order(clamp_signed(in_order(x), in_order(splat(law.lowest)), in_order(splat(law.highest))));
}

/// Box and Muller's transform: each pair of words gives a radius and an angle, and so two numbers.
FEWBITS_INLINE wide normal_pairs(wide words, const distribution& law) {
  const vec length = radius(open_unit(low_words(words)));
  const vec turn = high_words(words);
  const vec angle = fmul(to_float(shift_left<2>(turn)), splat(power_of_two<-31>));
  const vec square = fmul(angle, angle);
  const vec sine = fmul(angle, evaluate(polynomial::sine, square));
  const vec cosine = evaluate(polynomial::cosine, square);
  // The top two bits count quarter turns.
  const mask is_odd = is_negative(shift_left<1>(turn));
  const vec x = select(is_odd, sine ^ splat(fp32_sign), cosine) ^ sign_of(turn);
  const vec y = select(is_odd, cosine, sine) ^ sign_of(turn);
  return join(located(fmul(length, x), law), located(fmul(length, y), law));
}

/// Inverts the distribution function from the nearer tail, so that far tails keep their precision.
FEWBITS_INLINE vec truncated_normal(vec word, const distribution& law) {
  const vec below = fadd(splat(law.mass_below), fmul(open_unit(word), splat(law.mass)));
  const vec beyond = fadd(splat(law.mass_above), fmul(open_unit(word ^ splat(UINT32_MAX)), splat(law.mass)));
  const vec t = radius(min_signed(below, beyond));
  const vec z =
      fsub(t, fdiv(evaluate(polynomial::quantile_numerator, t), evaluate(polynomial::quantile_denominator, t)));
  return bounded(located(z ^ sign_of(below - beyond), law), law);
}

/// Replaces words with fp32 numbers.
inline void distribute(u32* words, i64 count, const distribution& given) {
  const distribution law = given;
  if (law.kind == distribution_kind::normal) {
    for (i64 i = 0; i < count; i += 2 * lanes) store_wide(words + i, normal_pairs(load_wide(words + i), law));
  } else if (law.kind == distribution_kind::truncated_normal) {
    for (i64 i = 0; i < count; i += lanes) store(words + i, truncated_normal(load(words + i), law));
  } else {
    for (i64 i = 0; i < count; i += lanes) {
      const vec unit = fmul(to_float(shift_right<8>(load(words + i))), splat(power_of_two<-24>));
      store(words + i, bounded(located(unit, law), law));
    }
  }
}
