// Loading groups with one group in each lane, for the scale searches and the ggml encoders.
//
// A search sums over each group many times. With a group in each lane, the sums keep their order and need no shuffle.
// So `lanes` groups are stored transposed, as *columns*: every group's first element, every group's second, and so on.

FEWBITS_INLINE vec splat_float(float value) { return splat(bit_cast<u32>(value)); }
FEWBITS_INLINE vec splat_whole(int value) { return splat_float(static_cast<float>(value)); }
FEWBITS_INLINE vec negated(vec x) { return x ^ splat(fp32_sign); }
FEWBITS_INLINE mask is_zero(vec x) { return equal(magnitude(x), splat(0)); }
FEWBITS_INLINE mask is_positive(vec x) { return fless(splat(0), x); }
FEWBITS_INLINE vec column(const u32* columns, int i) { return load(columns + i * lanes); }

/// `1 / x`, or 0 for 0.
FEWBITS_INLINE vec inverse_or_zero(vec x) { return select(is_zero(x), splat(0), fdiv(splat(fp32_one), x)); }

/// Clamps `v` and rounds it to the nearest integer, as fp32. The bounds must be under 2^22. NaN gives `lowest`.
FEWBITS_INLINE vec whole_between(vec v, vec lowest, vec highest) {
  return fsub(fadd(flesser(fgreater(v, lowest), highest), splat(integer_magic)), splat(integer_magic));
}

/// Transposes `max_lanes` groups of `Length` elements, which lie `pitch` bytes apart, into fp32 columns. Returns the
/// bit pattern of the absmax of them all.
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
      prefetch_elements<In, lanes * lanes>(in + bytes_for<In>(i * lanes), 2 * prefetch_distance);
      transpose_square(square);
      FEWBITS_UNROLL
      for (int k = 0; k < lanes; ++k) store(out + k * lanes, square[k]);
    }
  }
  const vec all = largest_lane(largest);
  return read_as<u32>(&all);
}

/// Each group's minimum and maximum, as fp32. Of two zeros, the first counts.
struct group_minmax {
  vec low, high;
};

template <int Length>
FEWBITS_INLINE group_minmax minmax_of(const u32* x) {
  group_minmax found{column(x, 0), column(x, 0)};
  FEWBITS_UNROLL_4
  for (int i = 0; i < Length; i += 2) {
    found.low = flesser(flesser(column(x, i + 1), column(x, i)), found.low);
    found.high = fgreater(fgreater(column(x, i + 1), column(x, i)), found.high);
  }
  return found;
}

/// Each group's signed absmax: its first element of largest magnitude, or +0 if all are zeros.
template <int Length>
FEWBITS_INLINE vec signed_absmax_of(const u32* x) {
  vec signed_absmax = splat(0);
  vec absmax = splat(0);
  FEWBITS_UNROLL_4
  for (int i = 0; i < Length; ++i) {
    signed_absmax = select(above(magnitude(column(x, i)), absmax), column(x, i), signed_absmax);
    absmax = max_signed(absmax, magnitude(column(x, i)));
  }
  return signed_absmax;
}
