// ggml's second stage for super-blocks: the sub-blocks' scales and mins are quantized to integer multiples of the fp16
// `d` and `dmin`, and the codes are rounded again under the result.

/// Rounds the codes of the groups from `g` under their stored fit. A group whose scale became 0 keeps those it has.
template <class Format>
FEWBITS_INLINE void round_again(const u32* x, fit stored, u32* codes) {
  u32 fresh[Format::group_length / 4 * lanes];
  keep_codes<Format>(fresh, [&](int i) FEWBITS_HOT {
    return ggml_code<Format>(fdiv(above_offset<Format>(column(x, i), stored), stored.scale));
  });
  for (int k = 0; k < Format::group_length / 4; ++k)
    store(codes + k * lanes, select(is_zero(stored.scale), column(codes, k), column(fresh, k)));
}

/// Quantizes the scales and mins of the sub-blocks from `g` (Q2_K, Q4_K, Q5_K). `tops` has their super-blocks' largest.
template <class Format>
FEWBITS_INLINE void quantize_scales_and_mins(const u32* x, const u32 (*tops)[max_chunk_groups], int g, chunk& out,
                                             u32* codes) {
  const vec highest = splat_whole(highest_multiple<Format>);
  const auto low_byte = [&](int k) FEWBITS_HOT {
    const vec top = load(tops[k] + g);
    const vec inverse = select(is_zero(top), splat(0), fdiv(highest, top));
    return wrapped_integer(fmul(inverse, load(out.fits[k] + g))) & splat(0xFF);
  };
  const auto stored = [&](int k, vec multiple) FEWBITS_HOT {
    keep_multiples<Format>(out.multiples[k] + g, multiple);
    return fmul(keep_units(out.units[k] + g, fdiv(load(tops[k] + g), highest)), to_float(multiple));
  };
  // A nearly constant group's scale may be negative. Its byte then saturates, or spills into the other nibble.
  const vec limit = splat(highest_multiple<Format>);
  const vec scale = low_byte(0), minimum = low_byte(1);
  const bool are_nibbles = Format::multiples::bits == 4;
  round_again<Format>(x,
                      {stored(0, are_nibbles ? scale & limit : min_signed(scale, limit)),
                       negated(stored(1, are_nibbles ? (minimum | scale >> 4) & limit : min_signed(minimum, limit)))},
                      codes);
}

/// The same for signed scales without mins (Q3_K, Q6_K, IQ4_XS). The scale of largest magnitude, `top`, takes the
/// lowest multiple.
template <class Format>
FEWBITS_INLINE void quantize_signed_scales(const u32* x, vec top, int g, chunk& out, u32* codes) {
  const vec lowest = splat_whole(Format::lowest_multiple);
  const auto multiple_under = [&](vec inverse) FEWBITS_HOT {
    return clamp_signed(wrapped_integer(fmul(inverse, load(out.fits[0] + g))), splat_signed(Format::lowest_multiple),
                        splat_signed(highest_multiple<Format>));
  };
  if constexpr (Format::has_table) {
    // IQ4_XS rounds its codes under `d` as it is before it is rounded to fp16.
    const vec d = fdiv(top, lowest);
    const vec multiple = multiple_under(inverse_or_zero(d));
    keep_units(out.units[0] + g, d);
    keep_multiples<Format>(out.multiples[0] + g, multiple);
    const vec inverse = inverse_or_zero(fmul(d, to_float(multiple)));
    keep_codes<Format>(codes, [&](int i) FEWBITS_HOT { return table_code(fmul(inverse, column(x, i))); });
  } else {
    // An all-zero super-block has bytes of 0 for `d` and its scales. Q6_K treats a tiny one the same way, and also
    // clears its codes.
    constexpr bool clears = Format::method == fitting::near_signed_absmax;
    const mask is_empty = clears ? fless(magnitude(top), splat_float(least_absmax)) : is_zero(top);
    const vec inverse = fdiv(lowest, top);
    const vec multiple =
        select(is_empty, splat_signed(Format::lowest_multiple + Format::multiple_flip), multiple_under(inverse));
    const vec d = keep_units(out.units[0] + g, select(is_empty, splat(0), fdiv(splat(fp32_one), inverse)));
    keep_multiples<Format>(out.multiples[0] + g, multiple);
    for (int k = 0; clears && k < Format::group_length / 4; ++k)
      store(codes + k * lanes, select(is_empty, splat(0), column(codes, k)));
    round_again<Format>(x, {fmul(d, to_float(multiple)), splat(0)}, codes);
  }
}

template <class Format>
FEWBITS_INLINE void encode_as_ggml(const u32* values, int groups, chunk& out) {
  fit_as_ggml<Format>(values, groups, out);
  if constexpr (Format::groups > 1) {
    constexpr int length = Format::group_length;
    u32 tops[2][max_chunk_groups];
    for (int k = 0; k < Format::sets; ++k) find_tops<Format>(out.fits[k], groups, tops[k]);
    for (int g = 0; g < groups; g += lanes) {
      if constexpr (Format::has_offset) {
        quantize_scales_and_mins<Format>(values + g * length, tops, g, out, out.codes + g * length / 4);
      } else {
        quantize_signed_scales<Format>(values + g * length, load(tops[0] + g), g, out, out.codes + g * length / 4);
      }
    }
  }
}
