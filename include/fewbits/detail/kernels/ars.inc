// ARS, and the draws of a tile under any generator.
//
// Kernels round with a draw's complement in 16 bits, its nudge. Added to a 16-bit fraction, that carries exactly when
// the draw is under the fraction.

/// The counters of a vector of blocks from `first`, less what `ars_keys` holds of them.
FEWBITS_INLINE vec ars_counters(u32 first) {
  static constexpr u32 low_words[] = {~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0};
  return (splat(first) + (lane_numbers() >> 2)) & load(low_words);
}

/// The next two vectors of blocks, which are a tile's draws.
template <class Keys>
FEWBITS_INLINE wide ars_blocks(const Keys& keys, vec& counters, bool has_wide_aes) {
  constexpr u32 n = lanes / 4;
  static constexpr u32 steps[] = {n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0};
  const wide both = {counters, counters + load(steps)};
  counters = both.second + load(steps);
  if (lanes > 4 && FEWBITS_RARELY(!has_wide_aes)) return encrypt<false>(both, keys);
  return encrypt<true>(both, keys);
}

/// The generator. The scalar layer's needs no AES instructions. A template, so that only its users compile it.
template <class Word>
void ars(const block_input& given, const block_range* ranges, int range_count, Word* out) {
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
        store_wide(out + 4 * i, ars_blocks(keys, counters, input.has_wide_aes));
      }
    }
  }
}

FEWBITS_INLINE wide no_nudges() { return {splat(0), splat(0)}; }

/// A tile's nudges, made during the tile before, since AES takes as long as a tile's work.
struct nudges_ahead {
  i64 element;  // or -1
  wide nudges;
  vec counters;  // of the tile after it
};

/// Gives a kernel its nudges.
struct nudger {
  run_draws draws;
  nudges_ahead next;
  nudges_ahead parked;  // for the other half of a run that is read by turns
};

template <unsigned Features>
FEWBITS_INLINE nudger nudger_of(const run_draws& draws) {
  const nudges_ahead none{-1, no_nudges(), splat(0)};
  return nudger{(Features & feature::draws) != 0 ? draws : run_draws{}, none, none};
}

/// The 16-bit nudges of the tile at element `i`. Without `feature::draws` they mean nothing, and cost nothing.
template <unsigned Features>
FEWBITS_INLINE wide nudges_at(nudger& state, i64 i) {
  const run_draws& draws = state.draws;
  if constexpr ((Features & feature::ars) != 0 && lanes > 1) {
    nudges_ahead& next = state.next;
    if (FEWBITS_RARELY(next.element != i)) {
      if (draws.made != nullptr) return nudges_at<feature::draws>(state, i);
      const nudges_ahead left = next;
      next = state.parked;
      state.parked = left;
      if (next.element != i) {
        FEWBITS_ASSERT(i % block_draws == 0);
        next.counters = ars_counters(draws.first_block + static_cast<u32>(i >> 3));
        next.nudges = ars_blocks(*draws.keys, next.counters, draws.has_wide_aes);
      }
    }
    const wide nudges = next.nudges;
    next.nudges = ars_blocks(*draws.keys, next.counters, draws.has_wide_aes);
    next.element = i + tile;
    return nudges;
  } else if constexpr ((Features & feature::draws) != 0) {
    const wide made = load_wide(draws.made + i);
    return wide{~made.first, ~made.second};
  } else {
    return no_nudges();
  }
}

FEWBITS_INLINE quad one_to_a_lane(const wide& nudges) {
  const wide front = widen_halves(nudges.first);
  const wide back = widen_halves(nudges.second);
  return {front.first, front.second, back.first, back.second};
}
