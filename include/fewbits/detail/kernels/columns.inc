// A search sums over each group many times. With a group in each lane, the sums keep their order and need no shuffle.
// In memory, a vector of groups is then its *columns*: every group's first element, every group's second, and so on.

FEWBITS_INLINE vec splat_float(float value) { return splat(bit_cast<u32>(value)); }
FEWBITS_INLINE vec splat_whole(int value) { return splat_float(static_cast<float>(value)); }
FEWBITS_INLINE vec negated(vec x) { return x ^ splat(fp32_sign); }
FEWBITS_INLINE mask is_zero(vec x) { return equal(magnitude(x), splat(0)); }
FEWBITS_INLINE mask is_positive(vec x) { return fless(splat(0), x); }
FEWBITS_INLINE vec column(const u32* columns, int i) { return load(columns + i * lanes); }

/// `1 / x`, or 0 for 0.
FEWBITS_INLINE vec inverse_or_zero(vec x) { return select(is_zero(x), splat(0), fdiv(splat(fp32_one), x)); }

/// The nearest whole number from `lowest` to `highest`, which are under 2^22. NaN gives `lowest`.
FEWBITS_INLINE vec whole_between(vec v, vec lowest, vec highest) {
  return fsub(fadd(flesser(fgreater(v, lowest), highest), splat(integer_magic)), splat(integer_magic));
}

/// Writes as fp32 the columns of `max_lanes` groups of `Length`, which lie `pitch` bytes apart. Returns the pattern of
/// the largest magnitude.
template <class In, int Length>
u32 load_columns(const byte* in, i64 pitch, u32* out) {
  align_spills();
  vec largest = splat(0);
  for (int g = 0; g < max_lanes; g += lanes, in += lanes * pitch) {
    for (int i = 0; i < Length; i += lanes, out += lanes * lanes) {
      vec square[lanes];
      for_each_row(bytes_of(in) + bytes_for<In>(i), pitch, [&](int k, const byte* at) FEWBITS_HOT {
        square[k] = load_float<In>(at);
        largest = max_signed(largest, magnitude(square[k]));
      });
      prefetch_elements<In, lanes * lanes>(in + bytes_for<In>(i * lanes), 2 * bytes_under_way);
      transpose_square(square);
      FEWBITS_UNROLL
      for (int k = 0; k < lanes; ++k) store(out + k * lanes, square[k]);
    }
  }
  const vec all = largest_lane(largest);
  return read_as<u32>(&all);
}

/// The least and the greatest element. Of two zeros, the first counts.
struct ends {
  vec low, high;
};

template <int Length>
FEWBITS_INLINE ends ends_of(const u32* x) {
  ends found{column(x, 0), column(x, 0)};
  FEWBITS_UNROLL_4
  for (int i = 0; i < Length; i += 2) {
    found.low = flesser(flesser(column(x, i + 1), column(x, i)), found.low);
    found.high = fgreater(fgreater(column(x, i + 1), column(x, i)), found.high);
  }
  return found;
}

/// The first element of largest magnitude, or +0 among zeros.
template <int Length>
FEWBITS_INLINE vec peak_of(const u32* x) {
  vec peak = splat(0);
  vec size = splat(0);
  FEWBITS_UNROLL_4
  for (int i = 0; i < Length; ++i) {
    peak = select(above(magnitude(column(x, i)), size), column(x, i), peak);
    size = max_signed(size, magnitude(column(x, i)));
  }
  return peak;
}
