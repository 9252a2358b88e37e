// The kernels of 8-bit moments. They work on a batch of blocks, whose moments are fp32 in L1 between decoding and
// encoding.

/// The second moment that a code stands for, with `bias` added to its pattern.
FEWBITS_INLINE vec level_of(vec code, const square_levels& levels, u32 bias = 0) {
  return min_unsigned(splat(levels.least + bias) + code * splat(levels.gap), splat(levels.largest + bias));
}

/// Halving a pattern, once this is added, gives its rough root: within 6% of the square root, and never 0.
constexpr u32 root_bias = fp32_one;

FEWBITS_INLINE quad load_words(const u32* from) { return load_floats<float>(bytes_of(from)); }

FEWBITS_INLINE void store_words(u32* to, const quad& q) {
  put(bytes_of(to), /*non_temporal=*/false, q.a, q.b, q.c, q.d);
}

// Decoding.

FEWBITS_INLINE void decode_quad(moment_batch& batch, i64 i, block_levels levels) {
  const quad squares = each([&](vec code) FEWBITS_HOT { return level_of(code, levels.squares); },
                            load_codes<std::uint8_t>(batch.second_codes + i));
  const auto mean = [&](vec code, vec square) FEWBITS_HOT {
    return fmul(fmul(to_float(code), splat(levels.ratio_gap)), (square + splat(root_bias)) >> 1);
  };
  store_words(batch.first + i, each(mean, load_codes<std::int8_t>(batch.first_codes + i), squares));
  store_words(batch.second + i, squares);
}

/// Decodes the first `count` elements. What it writes past the end of a block is replaced when it comes to the next.
FEWBITS_NOINLINE inline void decode_moments(moment_batch& batch, i64 count) {
  align_spills();
  for (int block = 0; block < batch.blocks && batch.starts[block] < count; ++block) {
    const block_levels levels = batch.levels[block];
    FEWBITS_NO_UNROLL
    for (i64 i = batch.starts[block], end = lesser<i64>(batch.starts[block + 1], count); i < end; i += quad_size)
      decode_quad(batch, i, levels);
  }
}

// The step.

/// How far decoding is ahead of Adam, so that Adam never waits for it.
constexpr i64 decoding_lead = max_step;

/// A batch's moments from element `start`, in the form that `step_span` takes. Adam's pace is the divider's, so it has
/// time to decode the moments ahead of it, and to make the dither for their new codes.
template <unsigned Features>
struct batch_moments {
  static constexpr u64 lead_bytes = prefetch_distance;

  moment_batch& batch;
  i64 start;
  i64 coded_end;  // where decoding stops
  dither_source draws;

  FEWBITS_INLINE static void prefetch_after(i64 /*i*/) {}  // encoding has fetched the codes
  [[nodiscard]] FEWBITS_INLINE quad load_first(i64 i) const { return load_words(batch.first + start + i); }
  [[nodiscard]] FEWBITS_INLINE quad load_second(i64 i) const { return load_words(batch.second + start + i); }

  FEWBITS_INLINE void store_second(i64 i, const quad& v) {
    store_words(batch.second + start + i, v);
    store_wide(batch.dithers + start + i, take_dither<Features>(draws, i));
  }

  FEWBITS_INLINE void store_first(i64 i, const quad& m) {
    store_words(batch.first + start + i, m);
    const i64 ahead = start + i + decoding_lead;
    if (FEWBITS_RARELY(ahead >= coded_end)) return;
    decode_quad(batch, ahead, batch.levels[batch.block_of_step[static_cast<u64>(ahead) / max_step]]);
  }
};

/// Steps the span at element `start` of a batch, whose spans come in order. It leaves the moments for `encode_moments`.
template <class Gradient, class Parameter, unsigned Features>
void quantized_adam(const span& work, const adam_constants& constants, moment_batch& batch, i64 start) {
  if (start == 0) decode_moments(batch, batch.decodes_by_steps ? decoding_lead : batch.count());
  batch_moments<Features> moments{batch, start, batch.decodes_by_steps ? batch.count() : 0,
                                  dither_source_for<u16, Features>(work, 2)};
  step_span<Gradient, Parameter, Features>(work, constants, moments);
}

// Encoding. It needs two reductions in a row over each block. So the whole batch goes through one phase after another,
// and no phase waits for the reduction of a block that it has just read.

FEWBITS_INLINE u32 largest_word(vec v) {
  u32 words[lanes];
  store(words, largest_lane(v));
  return words[0];
}

/// Calls `body(i, inside)` for each quad of a block. `inside(a, b)` is the quad `a`, with `b` past the block's end.
template <class Body>
FEWBITS_INLINE void for_each_quad_of(const moment_batch& batch, int block, Body body) {
  const i64 end = batch.starts[block + 1];
  i64 i = batch.starts[block];
  FEWBITS_NO_UNROLL
  for (; i + quad_size <= end; i += quad_size) body(i, [](const quad& a, const quad& /*b*/) FEWBITS_HOT { return a; });
  if (!FEWBITS_RARELY(i < end)) return;
  const vec left = splat(static_cast<u32>(end - i)) - lane_numbers();
  body(i, [&](const quad& a, const quad& b) FEWBITS_HOT {
    const auto choose = [&](int start, vec yes, vec no)
                            FEWBITS_HOT { return select(above(left, splat_signed(start)), yes, no); };
    return each(choose, starts, a, b);
  });
}

/// Returns false if a second moment is negative or not finite.
FEWBITS_INLINE bool choose_levels(const moment_batch& batch, square_levels* levels) {
  const u32* const squares = batch.second;
  u32 worst = 0;
  for (int block = 0; block < batch.blocks; ++block) {
    vec least = splat(UINT32_MAX);
    vec largest = splat(0);
    for_each_quad_of(batch, block, [&](i64 i, auto inside) FEWBITS_HOT {
      const quad v = inside(load_words(squares + i), repeated(splat(squares[i])));
      least = min_unsigned(least, min_unsigned(min_unsigned(v.a, v.b), min_unsigned(v.c, v.d)));
      largest = max_unsigned(largest, largest_of(v));
    });
    levels[block] = chosen_levels(~largest_word(~least), largest_word(largest));
    worst = greater(worst, levels[block].largest);
  }
  return worst <= fp32_largest;
}

/// Zeroes each element with a moment that is not finite, or a negative second one, which would spoil its block.
FEWBITS_INLINE void clear_invalid_moments(moment_batch& batch) {
  FEWBITS_NO_UNROLL
  for (i64 i = 0; i < batch.count(); i += lanes) {
    const vec m = load(batch.first + i);
    const vec v = load(batch.second + i);
    const mask is_invalid = is_non_finite(min_unsigned(max_unsigned(magnitude(m), v), splat(fp32_infinity)));
    store(batch.first + i, select(is_invalid, splat(0), m));
    store(batch.second + i, select(is_invalid, splat(0), v));
  }
}

/// Writes a block's second codes. It also fetches the next batch's, since memory has nothing else to do.
FEWBITS_INLINE void encode_squares(const moment_batch& batch, int block, square_levels levels, vec factor) {
  byte* const out = batch.second_codes;
  const auto code_of = [&](vec square, vec dither) FEWBITS_HOT {
    const vec distance = square - splat(levels.least);
    // Packing saturates the codes at both ends. Only the scalar `to_integer` cannot take the place of a negative one.
    const vec place = to_integer(fmul(to_float(lanes > 1 ? distance : max_signed(distance, splat(0))), factor));
    return shift_signed(place + (dither >> (16 - square_fraction_bits)), square_fraction_bits);
  };
  FEWBITS_NO_UNROLL
  for (i64 i = batch.starts[block], end = batch.starts[block + 1]; i < end; i += quad_size) {
    const quad codes = each(code_of, load_words(batch.second + i), load_codes<u16>(bytes_of(batch.dithers + i)));
    store(out + i, pack<std::uint8_t>(codes));
    prefetch_elements<byte>(out + i, max_batch_length);
  }
}

/// Divides a block's first moments by the roots of what its second codes stand for. Returns the largest magnitude.
FEWBITS_INLINE u32 find_ratios(moment_batch& batch, int block, square_levels levels) {
  const byte* const codes = batch.second_codes;
  const auto ratio_of = [&](vec mean, vec code)
                            FEWBITS_HOT { return fdiv(mean, level_of(code, levels, root_bias) >> 1); };
  vec largest = splat(0);
  for_each_quad_of(batch, block, [&](i64 i, auto inside) FEWBITS_HOT {
    const quad means = load_words(batch.first + i);
    const quad ratios = each(ratio_of, means, load_codes<std::uint8_t>(codes + i));
    store_words(batch.first + i, inside(ratios, means));
    const quad sizes = each([](vec x) FEWBITS_HOT { return magnitude(x); }, inside(ratios, repeated(splat(0))));
    largest = max_unsigned(largest, largest_of(sizes));
  });
  return largest_word(largest);
}

FEWBITS_INLINE void clamp_ratios(moment_batch& batch, int block) {
  FEWBITS_NO_UNROLL
  for (i64 i = batch.starts[block]; i < batch.starts[block + 1]; i += lanes) {
    const vec ratio = load(batch.first + i);
    store(batch.first + i, sign_of(ratio) | min_signed(magnitude(ratio), splat(largest_ratio)));
  }
}

/// Writes a block's first codes.
FEWBITS_INLINE void encode_ratios(const moment_batch& batch, int block, vec factor) {
  byte* const out = batch.first_codes;
  // A code with its fraction has 16 bits, so the dither is added in narrow lanes.
  const auto codes_of = [&](vec a, vec b, vec dithers) FEWBITS_HOT {
    const vec places = pack<std::int16_t>(to_integer(fmul(a, factor)), to_integer(fmul(b, factor)));
    return shift_halves(add_halves(places, dithers & splat_half(0xFF)), ratio_fraction_bits);
  };
  FEWBITS_NO_UNROLL
  for (i64 i = batch.starts[block], end = batch.starts[block + 1]; i < end; i += quad_size) {
    const quad ratios = load_words(batch.first + i);
    const wide dithers = load_wide(batch.dithers + i);
    const vec codes =
        pack_halves<byte>(codes_of(ratios.a, ratios.b, dithers.first), codes_of(ratios.c, ratios.d, dithers.second));
    store(out + i, pairs_in_order(codes));
    prefetch_elements<byte>(out + i, max_batch_length);
  }
}

/// Writes the codes and the scales, and uses up the fp32 moments. If they are `from_step`, a first moment is finite
/// wherever the second is.
inline void encode_moments(moment_batch& batch, bool from_step) {
  align_spills();
  const int blocks = batch.blocks;
  square_levels levels[max_batch_blocks];
  for (bool is_suspect = !from_step; is_suspect || !choose_levels(batch, levels); is_suspect = false)
    clear_invalid_moments(batch);
  prefetch_elements<float, scales_per_block * max_batch_blocks>(batch.scales_of(blocks), 0);

  u32 factors[max_batch_blocks];
  for (int block = 0; block < blocks; ++block) factors[block] = square_factor(levels[block]);
  for (int block = 0; block < blocks; ++block) encode_squares(batch, block, levels[block], splat(factors[block]));

  u32 ratios[max_batch_blocks];
  for (int block = 0; block < blocks; ++block) ratios[block] = find_ratios(batch, block, levels[block]);
  for (int block = 0; block < blocks; ++block) {
    if (FEWBITS_RARELY(ratios[block] > largest_ratio)) clamp_ratios(batch, block);
    const u32 ratio = clamped(ratios[block], least_ratio, largest_ratio);
    write_scales(batch.scales_of(block), levels[block], ratio);
    factors[block] = ratio_factor(ratio);
  }
  for (int block = 0; block < blocks; ++block) encode_ratios(batch, block, splat(factors[block]));
}
