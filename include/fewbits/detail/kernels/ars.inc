// ARS, and the draws of a tile under any generator.
//
// Kernels round with a draw's complement in 16 bits, its nudge. Added to a 16-bit fraction, that carries exactly when
// the draw is under the fraction.

FEWBITS_INLINE vec low_words_of_blocks() {
  static constexpr u32 low_words[] = {~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0};
  return load(low_words);
}

/// The counters of a vector of blocks from `first`, less what `ars_keys` holds of them.
FEWBITS_INLINE vec ars_counters(u32 first) { return (splat(first) + (lane_numbers() >> 2)) & low_words_of_blocks(); }

/// The next two vectors of counters, whose blocks are a tile's draws.
FEWBITS_INLINE wide take_ars_counters(vec& counters) {
  constexpr u32 n = lanes / 4;
  static constexpr u32 steps[] = {n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0};
  const wide both = {counters, counters + load(steps)};
  counters = both.second + load(steps);
  return both;
}

/// Applies the keys before `End` to the next tile's counters; without wide AES, all the keys. `Keys` is a parameter
/// because nvcc would otherwise ask the scalar layer for `encrypt`.
template <int End, class Keys>
FEWBITS_INLINE wide ars_blocks(const Keys& keys, vec& counters, bool has_wide_aes) {
  const wide both = take_ars_counters(counters);
  if (lanes > 4 && FEWBITS_RARELY(!has_wide_aes)) return encrypt<false, 0, ars_key_count>(both, keys);
  return encrypt<true, 0, End>(both, keys);
}

/// The generator. The scalar layer's needs no AES instructions. A template, so that only its users compile it.
template <class Word>
void ars(const block_input& given, const block_range* ranges, int range_count, Word* out) {
  align_spills();
  const block_input input = given;
  ars_keys keys;
  make_ars_keys(input.seed, input.stream, input.block_high, 0, keys);
  u64 wanted = input.ahead;
  for (const block_range* blocks = ranges; blocks < ranges + range_count; out += 4 * blocks++->count) {
    if constexpr (lanes == 1) {
      for (u32 i = 0; i < blocks->count; ++i) ars_block<Word>(keys, blocks->first + i, out + 4 * i);
    } else {
      vec counters = ars_counters(blocks->first);
      for (u32 i = 0; i < blocks->count; i += lanes / 2) {
        for (const u64 end = wanted + input.ahead_bytes * lanes / 2; wanted < end; wanted += cache_line)
          prefetch(wanted);
        store_wide(out + 4 * i, ars_blocks<ars_key_count>(keys, counters, input.has_wide_aes));
      }
    }
  }
}

FEWBITS_INLINE wide no_dither() { return {splat(0), splat(0)}; }

/// AES's chain of rounds lasts longer than a tile's work, so the tile before applies this many of the keys.
constexpr int early_keys = ars_key_count / 2;

/// Applies the other keys. A template for nvcc's sake, as `ars_blocks` is.
template <class Keys>
FEWBITS_INLINE wide finish_ars_blocks(const Keys& keys, const wide& begun) {
  return encrypt<true, early_keys, ars_key_count>(begun, keys);
}

struct dither_ahead {
  i64 element;   // where the last `seek_dither` ended, or -1
  wide begun;    // the next tile's blocks, from `ars_blocks<early_keys>`
  vec counters;  // of the tile after it
};

/// Gives a kernel its nudges.
struct dither_source {
  span_draws draws;
  const ars_keys* wide_keys;  // null unless it makes them with wide AES, so that a tile needs only one test
  dither_ahead next;
  dither_ahead parked;  // for the other half of a run that is read by turns
};

template <unsigned Features>
FEWBITS_INLINE dither_source dither_source_of(const span_draws& draws) {
  const dither_ahead none{-1, no_dither(), splat(0)};
  const bool is_wide = (Features & feature::ars) != 0 && draws.made == nullptr && draws.has_wide_aes;
  return dither_source{(Features & feature::draws) != 0 ? draws : span_draws{},
                       (Features & feature::ars) != 0 ? opaque(is_wide ? draws.keys : nullptr) : nullptr, none, none};
}

/// Says that the tiles from element `begin` to `end` will be taken next, in order.
template <unsigned Features>
FEWBITS_INLINE void seek_dither(dither_source& state, i64 begin, i64 end) {
  if constexpr ((Features & feature::ars) != 0 && lanes > 1) {
    const span_draws& draws = state.draws;
    dither_ahead& next = state.next;
    if (FEWBITS_RARELY(next.element != begin) && draws.made == nullptr) {
      const dither_ahead left = next;
      next = state.parked;
      state.parked = left;
      if (FEWBITS_RARELY(next.element != begin)) {
        FEWBITS_ASSERT(begin % block_draws == 0);
        next.counters = ars_counters(draws.first_block + static_cast<u32>(begin >> 3));
        next.begun = ars_blocks<early_keys>(*draws.keys, next.counters, draws.has_wide_aes);
      }
    }
    next.element = end;
  }
}

/// The 16-bit nudges of the tile at element `i`. Without `feature::draws` they mean nothing, and cost nothing.
template <unsigned Features>
FEWBITS_INLINE wide take_dither(dither_source& state, i64 i) {
  if constexpr ((Features & feature::ars) != 0 && lanes > 1) {
    dither_ahead& next = state.next;
    const wide begun = next.begun;
    if (FEWBITS_RARELY(state.wide_keys == nullptr)) {
      if (lanes == 4 || state.draws.made != nullptr) return take_dither<feature::draws>(state, i);
      next.begun = ars_blocks<early_keys>(*state.draws.keys, next.counters, false);
      return begun;
    }
    const wide dithers = finish_ars_blocks(*state.wide_keys, begun);
    next.begun = ars_blocks<early_keys>(*state.wide_keys, next.counters, true);
    return dithers;
  } else if constexpr ((Features & feature::draws) != 0) {
    const wide made = load_wide(state.draws.made + i);
    return wide{~made.first, ~made.second};
  } else {
    return no_dither();
  }
}

/// For tiles in any order.
template <unsigned Features>
FEWBITS_INLINE wide dither_at(dither_source& state, i64 i) {
  seek_dither<Features>(state, i, i + quad_size);
  return take_dither<Features>(state, i);
}

/// As `for_each_quad`, with the tile's nudges as the step's last argument.
template <class In, class Out, unsigned Features, class Step>
FEWBITS_INLINE void for_each_dithered_quad(const span& work, Step step) {
  dither_source draws = dither_source_of<Features>(work.draws[0]);
  // g++ would optimise the whole step once more for a lambda around it.
  for_each_quad<In, Out, quad_size, (Features & feature::draws) != 0>(
      work, step, [&](i64 begin, i64 end) FEWBITS_HOT { seek_dither<Features>(draws, begin, end); },
      [&](i64 i) FEWBITS_HOT { return take_dither<Features>(draws, i); });
}

FEWBITS_INLINE quad one_to_a_lane(const wide& dithers) {
  const wide front = widen_halves(dithers.first);
  const wide back = widen_halves(dithers.second);
  return {front.first, front.second, back.first, back.second};
}
