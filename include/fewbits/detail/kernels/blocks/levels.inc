// What the encoders share: rounding to a format's levels, and storing codes and scales in a `chunk`.

/// The scales and offsets of `lanes` groups. Each value is `scale * level + offset`.
struct fit {
  vec scale, offset;
};

FEWBITS_INLINE fit select(mask m, fit yes, fit no) {
  return {select(m, yes.scale, no.scale), select(m, yes.offset, no.offset)};
}

template <class Format>
FEWBITS_INLINE vec above_offset(vec x, fit line) {
  return Format::has_offset ? fsub(x, line.offset) : x;
}

/// ggml's `nearest_int`. Past 2^22 it wraps, and NaN gives 0; tiny and nearly constant groups get there.
FEWBITS_INLINE vec wrapped_integer(vec v) {
  return (fadd(v, splat(integer_magic)) & splat(0x007FFFFF)) - splat(0x00400000);
}

/// The index of the nearest of `iq4_levels`. A tie goes up.
FEWBITS_INLINE vec table_code(vec v) {
  static constexpr float midpoints[16] = {-115.5, -93.5, -74,  -57,  -42, -28.5, -16, -4.5,
                                          7,      19,    31.5, 45.5, 61,  79,    101};
  // v / 14 + 7.375 rounds to k at midpoint k, so only that midpoint need be compared. Adding the magic number rounds.
  const vec place = fadd(fmul(v, splat_float(1.0F / 14)), splat_float(7.375));
  const vec k = fadd(flesser(fgreater(place, splat(0)), splat_whole(14)), splat(integer_magic)) & splat(15);
  return select(fless(v, lookup_16(reinterpret_cast<const u32*>(midpoints), k)), k, k + splat(1));
}

FEWBITS_INLINE vec table_level(vec code) { return lookup_16(reinterpret_cast<const u32*>(iq4_levels<float>), code); }

/// The lowest level that an encoder gives. Q8_0 avoids -128, since ggml's dot products negate codes.
template <class Format>
constexpr int lowest_used = Format::method == fitting::absmax ? -Format::highest_level : Format::lowest_level;

template <class Format>
FEWBITS_INLINE vec nearest_level(vec v) {
  if constexpr (Format::has_table) return table_level(table_code(v));
  return whole_between(v, splat_whole(lowest_used<Format>), splat_whole(Format::highest_level));
}

/// Stores `code_at(i)` for each column `i`, four codes to a word.
template <class Format, class Code>
FEWBITS_INLINE void keep_codes(u32* words, Code code_at) {
  for (int i = 0; i < Format::group_length; i += 4, words += lanes) {
    const quad q = each([&](int k) FEWBITS_HOT { return code_at(i + k); }, four<int>{0, 1, 2, 3});
    store(words, (q.a | q.b << 8) | (q.c << 16 | q.d << 24));
  }
}

/// Rounds `x` to fp16 and stores it as `d` or `dmin`. Returns the rounded value as fp32.
FEWBITS_INLINE vec keep_units(u32* units, vec x) {
  const vec pattern = with_sign<f16>(encode_magnitude<f16, /*Stochastic=*/false>(x, x, /*saturates=*/false), x);
  store(units, pattern);
  return decode<f16>(pattern);
}

/// Stores the fit of the groups from `g`. If each is a whole block, the fit is rounded to fp16, and returned that way.
template <class Format>
FEWBITS_INLINE fit keep_fit(chunk& out, int g, fit found) {
  if constexpr (Format::groups == 1) {
    found.scale = keep_units(out.units[0] + g, found.scale);
    if constexpr (Format::has_offset) found.offset = keep_units(out.units[1] + g, found.offset);
  } else {
    store(out.fits[0] + g, found.scale);
    store(out.fits[1] + g, negated(found.offset));
  }
  return found;
}

/// Stores the sub-blocks' quantized scales or mins, with the bias or the sign that the format gives them.
template <class Format>
FEWBITS_INLINE void keep_multiples(byte* to, vec multiple) {
  const vec field = (multiple - splat_signed(Format::lowest_multiple)) ^ splat(Format::multiple_flip);
  vec bytes = pack<byte>(repeated(field));
  copy_bytes(to, &bytes, lanes);
}

/// Gives each sub-block the largest of its super-block's `fits`, which sets `d` or `dmin`. That is their signed absmax,
/// or if the format's multiples are unsigned, their maximum with 0.
template <class Format>
FEWBITS_INLINE void find_tops(const u32* fits, int groups, u32* tops) {
  const auto rank_of = [](u32 fit) FEWBITS_HOT {
    return static_cast<i32>(Format::lowest_multiple < 0 ? fit & fp32_magnitude : fit);
  };
  for (int first = 0; first < groups; first += Format::groups) {
    u32 top = 0;
    for (int g = first; g < first + Format::groups; ++g) top = rank_of(fits[g]) > rank_of(top) ? fits[g] : top;
    for (int g = first; g < first + Format::groups; ++g) tops[g] = top;
  }
}
