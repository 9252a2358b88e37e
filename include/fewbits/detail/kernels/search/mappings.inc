// Quantizing and dequantizing a quad under float zero points, offsets and code books.

/// The code of a book's nearest level: three comparisons find the quarter of the book, and three more the place in it.
/// A value on a bound goes down, and so does NaN.
FEWBITS_INLINE vec book_code(const u32* book, vec v) {
  const u32* const bounds = book + book_words::bounds_at;
  vec quarter = splat(0);
  FEWBITS_UNROLL
  for (int k = 0; k < 3; ++k) quarter = counted(quarter, fless(splat(bounds[12 + k]), v));
  vec code = quarter << 2;
  FEWBITS_UNROLL
  for (int place = 0; place < 3; ++place) code = counted(code, fless(lookup(bounds + 4 * place, quarter), v));
  return code;
}

template <class Code, mapping Mapping>
struct mapper<mapped_code<Code, Mapping>> {
  using code = Code;

  template <broadcast Broadcast>
  FEWBITS_INLINE static auto zeros_at(const qparam_reader& zeros, i64 i) {
    if constexpr (Mapping == mapping::book) {
      return zeros.words;
    } else {
      return qparams_at<Broadcast>(zeros, i);
    }
  }

  /// `clipped` gets 1 for each element that lies beyond the codes.
  template <unsigned Features, class Zeros>
  FEWBITS_INLINE static quad codes(quad x, const quad& factors, const Zeros& zeros, const wide& dithers, code_rule rule,
                                   quad& clipped) {
    if constexpr (Mapping == mapping::offset)
      x = each([](vec a, vec low) FEWBITS_HOT { return fsub(a, low); }, x, zeros);
    quad v = over_scales<Features>(x, factors, rule);
    if (FEWBITS_RARELY(any_nan(v))) v = each([](vec a) FEWBITS_HOT { return select(is_nan(a), splat(0), a); }, v);
    if constexpr (Mapping == mapping::book) {
      const auto is_beyond = [&](vec a) FEWBITS_HOT {
        return one_if(fless(a, splat(zeros[0]))) | one_if(fless(splat(zeros[15]), a));
      };
      clipped = each(is_beyond, v);
      return each([&](vec a) FEWBITS_HOT { return book_code(zeros, a); }, v);
    } else {
      if constexpr (Mapping == mapping::float_zero)
        v = each([](vec a, vec z) FEWBITS_HOT { return fadd(a, z); }, v, zeros);
      const quad whole = rounded_sums<Features>(v, dithers, repeated(splat(0 - integer_magic)));
      const quad kept = each(
          [&](vec a) FEWBITS_HOT { return clamp_signed(a, splat_signed(rule.qmin), splat_signed(rule.qmax)); }, whole);
      clipped = each([](vec a, vec b) FEWBITS_HOT { return min_unsigned(a ^ b, splat(1)); }, whole, kept);
      return kept;
    }
  }

  template <class Zeros>
  FEWBITS_INLINE static quad values(const quad& all, const quad& scales, const Zeros& zeros) {
    if constexpr (Mapping == mapping::book) {
      const auto level = [&](vec q) FEWBITS_HOT {
        return lookup_16(zeros, format<Code>::bits > 4 ? min_signed(q, splat(15)) : q);
      };
      return scaled(each(level, all), scales, /*divides=*/false);
    } else {
      const auto value = [](vec q, vec scale, vec zero) FEWBITS_HOT {
        return Mapping == mapping::offset ? fadd(fmul(to_float(q), scale), zero) : fmul(fsub(to_float(q), zero), scale);
      };
      return each(value, all, scales, zeros);
    }
  }
};
