// Decodes and encodes a batch of blocks of 8-bit moments. Between the two, a step runs `adam` on the fp32 moments.
//
// Encoding needs two reductions in a row over each block. So it takes the whole batch through one phase after another,
// and no phase waits for the reduction of the block that it has just read.

/// Within 6% of the square root, and never 0.
FEWBITS_INLINE vec rough_root(vec square) { return (square >> 1) + splat(127 << 22); }

FEWBITS_INLINE vec level_of(vec code, const square_levels& levels) {
  return min_signed(splat(levels.least) + code * splat(levels.gap), splat(levels.largest));
}

FEWBITS_INLINE vec as_float_vector(i32 number) { return to_float(splat_signed(number)); }

FEWBITS_INLINE u32 largest_word(vec v) {
  u32 words[lanes];
  store(words, largest_lane(v));
  return words[0];
}

FEWBITS_INLINE quad load_words(const u32* from) { return load_floats<float>(bytes_of(from)); }
FEWBITS_INLINE void store_words(u32* to, const quad& q) {
  put(bytes_of(to), /*non_temporal=*/false, q.a, q.b, q.c, q.d);
}

/// Calls `body(i, inside)` for each quad of a block. `inside(a, b)` is the quad `a`, with `b` past the block's end.
template <class Body>
FEWBITS_INLINE void for_each_quad_of(const moment_batch& batch, int block, Body body) {
  const i64 end = batch.starts[block + 1];
  i64 i = batch.starts[block];
  FEWBITS_NO_UNROLL
  for (; i + quad_size <= end; i += quad_size) body(i, [](const quad& a, const quad& /*b*/) FEWBITS_HOT { return a; });
  if (!FEWBITS_RARELY(i < end)) return;
  const four<mask> is_inside = each([&](int start) FEWBITS_HOT { return first_lanes(end - i - start); }, starts);
  body(i, [&](const quad& a, const quad& b) FEWBITS_HOT {
    return each([](mask m, vec yes, vec no) FEWBITS_HOT { return select(m, yes, no); }, is_inside, a, b);
  });
}

inline void decode_moments(const moment_batch& batch) {
  align_spills();
  const moment_arrays at = batch.at;
  for (int block = 0; block < batch.blocks; ++block) {
    const u32* const scales = batch.scales[block];
    const square_levels levels = stored_levels(scales[0], scales[1]);
    const vec unit = fdiv(splat(lesser(scales[2], largest_ratio)), as_float_vector(largest_ratio_code));
    FEWBITS_NO_UNROLL
    for (i64 i = batch.starts[block], end = batch.starts[block + 1]; i < end; i += quad_size) {
      const quad v = each([&](vec code) FEWBITS_HOT { return level_of(code, levels); },
                          load_codes<std::uint8_t>(at.second_codes + i));
      const auto mean = [&](vec code, vec square)
                            FEWBITS_HOT { return fmul(fmul(to_float(code), unit), rough_root(square)); };
      store_words(at.first + i, each(mean, load_codes<std::int8_t>(at.first_codes + i), v));
      store_words(at.second + i, v);
    }
  }
}

/// Sets each block's first two scales. Returns false if an element is invalid: see `clear_invalid_moments`.
FEWBITS_INLINE bool choose_levels(moment_batch& batch) {
  const moment_arrays at = batch.at;
  vec worst = splat(0);
  for (int block = 0; block < batch.blocks; ++block) {
    vec least = splat(UINT32_MAX);
    vec largest = splat(0);
    for_each_quad_of(batch, block, [&](i64 i, auto inside) FEWBITS_HOT {
      const quad v = inside(load_words(at.second + i), repeated(splat(at.second[i])));
      const quad m = inside(load_words(at.first + i), repeated(splat(0)));
      least = min_unsigned(least, min_unsigned(min_unsigned(v.a, v.b), min_unsigned(v.c, v.d)));
      largest = max_unsigned(largest, largest_of(v));
      worst = max_unsigned(worst, largest_of(each([](vec x) FEWBITS_HOT { return magnitude(x); }, m)));
    });
    worst = max_unsigned(worst, largest);
    const square_levels levels = chosen_levels(~largest_word(~least), largest_word(largest));
    batch.scales[block][0] = levels.least;
    batch.scales[block][1] = levels.largest;
  }
  return largest_word(worst) <= fp32_largest;
}

/// Zeroes each element with a moment that is not finite, or a negative second one, which would spoil its block.
FEWBITS_INLINE void clear_invalid_moments(const moment_arrays& at, i64 count) {
  FEWBITS_NO_UNROLL
  for (i64 i = 0; i < count; i += lanes) {
    const vec m = load(at.first + i);
    const vec v = load(at.second + i);
    const mask is_invalid = is_non_finite(min_unsigned(max_unsigned(magnitude(m), v), splat(fp32_infinity)));
    store(at.first + i, select(is_invalid, splat(0), m));
    store(at.second + i, select(is_invalid, splat(0), v));
  }
}

FEWBITS_INLINE quad load_dithers(const u16* draws) {
  return each([](vec draw) FEWBITS_HOT { return draw ^ splat(0xFFFF); }, load_codes<u16>(bytes_of(draws)));
}

/// Writes a block's second codes, and replaces each first moment by its ratio to the root of what that code stands for.
/// Returns the largest magnitude of a ratio.
FEWBITS_INLINE u32 encode_squares(const moment_batch& batch, int block) {
  const moment_arrays at = batch.at;
  const square_levels levels = levels_between(batch.scales[block][0], batch.scales[block][1]);
  const vec factor = fdiv(splat(power_of_two<square_fraction_bits>), to_float(splat(levels.gap)));
  // A code of 256 stands for the same level as 255, to which packing saturates it.
  const auto code_of = [&](vec square, vec dither) FEWBITS_HOT {
    const vec place = to_integer(fmul(to_float(max_signed(square - splat(levels.least), splat(0))), factor));
    return (place + (dither >> (16 - square_fraction_bits))) >> square_fraction_bits;
  };
  const auto ratio_of = [&](vec mean, vec code) FEWBITS_HOT { return fdiv(mean, rough_root(level_of(code, levels))); };
  vec largest = splat(0);
  for_each_quad_of(batch, block, [&](i64 i, auto inside) FEWBITS_HOT {
    const quad codes = each(code_of, load_words(at.second + i), load_dithers(at.draws + i));
    const quad means = load_words(at.first + i);
    const quad ratios = each(ratio_of, means, codes);
    store(at.second_codes + i, pack<std::uint8_t>(codes));
    store_words(at.first + i, inside(ratios, means));
    const quad sizes = each([](vec x) FEWBITS_HOT { return magnitude(x); }, inside(ratios, repeated(splat(0))));
    largest = max_unsigned(largest, largest_of(sizes));
  });
  return largest_word(largest);
}

FEWBITS_INLINE void clamp_ratios(u32* ratios, i64 count) {
  FEWBITS_NO_UNROLL
  for (i64 i = 0; i < count; i += lanes) {
    const vec ratio = load(ratios + i);
    store(ratios + i, sign_of(ratio) | min_signed(magnitude(ratio), splat(largest_ratio)));
  }
}

/// Writes a block's first codes.
FEWBITS_INLINE void encode_ratios(const moment_batch& batch, int block) {
  const moment_arrays at = batch.at;
  const vec factor = fdiv(as_float_vector(largest_ratio_code << ratio_fraction_bits), splat(batch.scales[block][2]));
  const auto code_of = [&](vec ratio, vec dither) FEWBITS_HOT {
    const vec fraction = dither & splat((1 << ratio_fraction_bits) - 1);
    return shift_signed(to_integer(fmul(ratio, factor)) + fraction, ratio_fraction_bits);
  };
  FEWBITS_NO_UNROLL
  for (i64 i = batch.starts[block], end = batch.starts[block + 1]; i < end; i += quad_size)
    store(at.first_codes + i, pack<std::int8_t>(each(code_of, load_words(at.first + i), load_dithers(at.draws + i))));
}

/// Writes the codes and the scales, and uses up the fp32 moments.
inline void encode_moments(moment_batch& batch) {
  align_spills();
  while (FEWBITS_RARELY(!choose_levels(batch))) clear_invalid_moments(batch.at, batch.count());
  u32 largest = 0;
  for (int block = 0; block < batch.blocks; ++block) {
    const u32 ratio = encode_squares(batch, block);
    batch.scales[block][2] = clamped(ratio, least_ratio, largest_ratio);
    largest = greater(largest, ratio);
  }
  if (FEWBITS_RARELY(largest > largest_ratio)) clamp_ratios(batch.at.first, batch.count());
  for (int block = 0; block < batch.blocks; ++block) encode_ratios(batch, block);
}
