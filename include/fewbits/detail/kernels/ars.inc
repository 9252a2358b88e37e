// The ARS generator, which is AES rounds on a counter, and the code that gives a kernel its dither under any generator.
//
// A draw is an element's 16 random bits, and its dither is their complement, `0xFFFF - draw`. Adding the dither to a
// 16-bit fraction carries exactly when the draw is under the fraction. Kernels either read draws from a buffer, or
// compute ARS in their own registers.

FEWBITS_INLINE vec low_words_of_blocks() {
  static constexpr u32 low_words[] = {~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0, ~0U, 0, 0, 0};
  return load(low_words);
}

/// The counters of a vector of blocks from `first`. Only their low words are set: the rest is part of the first key.
FEWBITS_INLINE vec ars_counters(u32 first) { return (splat(first) + (lane_numbers() >> 2)) & low_words_of_blocks(); }

/// Returns the next two vectors of counters, whose blocks make one quad's draws, and advances `counters`.
FEWBITS_INLINE wide take_ars_counters(vec& counters) {
  constexpr u32 n = lanes / 4;
  static constexpr u32 increments[] = {n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0, n, 0, 0, 0};
  const wide both = {counters, counters + load(increments)};
  counters = both.second + load(increments);
  return both;
}

/// Encrypts the next quad's counters with the keys before `End`; without wide AES, with all the keys. `Keys` is a
/// template parameter because nvcc would otherwise look for `encrypt` in the scalar target.
template <int End, class Keys>
FEWBITS_INLINE wide ars_blocks(const Keys& keys, vec& counters, bool has_wide_aes) {
  const wide both = take_ars_counters(counters);
  if (lanes > 4 && FEWBITS_RARELY(!has_wide_aes)) return encrypt</*IsWide=*/false, 0, ars_key_count>(both, keys);
  return encrypt</*IsWide=*/true, 0, End>(both, keys);
}

/// The generator, a `block_kernel`. On the scalar target it needs no AES instructions. It is a template so that only
/// its users compile it.
template <class Word>
void ars(const block_input& given, const block_range* ranges, int range_count, Word* out) {
  align_spills();
  const block_input input = given;
  ars_keys keys;
  make_ars_keys(input.seed, input.stream, input.block_high, 0, keys);
  u64 prefetch_address = input.ahead;
  for (const block_range* blocks = ranges; blocks < ranges + range_count; out += 4 * blocks++->count) {
    if constexpr (lanes == 1) {
      for (u32 i = 0; i < blocks->count; ++i) ars_block<Word>(keys, blocks->first + i, out + 4 * i);
    } else {
      vec counters = ars_counters(blocks->first);
      for (u32 i = 0; i < blocks->count; i += lanes / 2) {
        for (const u64 end = prefetch_address + input.ahead_bytes * lanes / 2; prefetch_address < end;
             prefetch_address += cache_line)
          prefetch(prefetch_address);
        store_wide(out + 4 * i, ars_blocks<ars_key_count>(keys, counters, input.has_wide_aes));
      }
    }
  }
}

FEWBITS_INLINE wide no_dither() { return {splat(0), splat(0)}; }

/// The latency of AES's rounds is longer than a quad's work. So this many of a quad's keys are applied early, during
/// the quad before.
constexpr int early_keys = ars_key_count / 2;

/// Applies the other keys. A template for nvcc's sake, as `ars_blocks` is.
template <class Keys>
FEWBITS_INLINE wide finish_ars_blocks(const Keys& keys, const wide& begun) {
  return encrypt</*IsWide=*/true, early_keys, ars_key_count>(begun, keys);
}

/// The ARS work that has been started for the next quad.
struct dither_ahead {
  i64 element;   // where the last `seek_dither` ended, or -1
  wide begun;    // the next quad's blocks, from `ars_blocks<early_keys>`
  vec counters;  // of the quad after it
};

/// Gives a kernel its dither, one quad at a time.
struct dither_source {
  span_draws draws;
  const ars_keys* wide_keys;  // null unless the kernel draws with wide AES, so that a quad needs only one test
  dither_ahead next;
  dither_ahead parked;  // the other stream's, in a two-stream read
};

template <unsigned Features>
FEWBITS_INLINE dither_source dither_source_of(const span_draws& draws) {
  const dither_ahead none{/*element=*/-1, /*begun=*/no_dither(), /*counters=*/splat(0)};
  const bool is_wide = (Features & feature::ars) != 0 && draws.made == nullptr && draws.has_wide_aes;
  return dither_source{/*draws=*/(Features & feature::draws) != 0 ? draws : span_draws{},
                       /*wide_keys=*/(Features & feature::ars) != 0 ? opaque(is_wide ? draws.keys : nullptr) : nullptr,
                       /*next=*/none, /*parked=*/none};
}

/// Says that the quads from element `begin` to `end` will be taken next, in order.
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

/// The 16-bit dither values of the quad at element `i`, which must be the next in order. Without `feature::draws` they
/// mean nothing, and cost nothing.
template <unsigned Features>
FEWBITS_INLINE wide take_dither(dither_source& state, i64 i) {
  if constexpr ((Features & feature::ars) != 0 && lanes > 1) {
    dither_ahead& next = state.next;
    const wide begun = next.begun;
    if (FEWBITS_RARELY(state.wide_keys == nullptr)) {
      if (lanes == 4 || state.draws.made != nullptr) return take_dither<feature::draws>(state, i);
      next.begun = ars_blocks<early_keys>(*state.draws.keys, next.counters, /*has_wide_aes=*/false);
      return begun;
    }
    const wide dithers = finish_ars_blocks(*state.wide_keys, begun);
    next.begun = ars_blocks<early_keys>(*state.wide_keys, next.counters, /*has_wide_aes=*/true);
    return dithers;
  } else if constexpr ((Features & feature::draws) != 0) {
    const wide made = load_wide(state.draws.made + i);
    return wide{~made.first, ~made.second};
  } else {
    return no_dither();
  }
}

/// `take_dither` for quads in any order.
template <unsigned Features>
FEWBITS_INLINE wide dither_at(dither_source& state, i64 i) {
  seek_dither<Features>(state, i, i + quad_size);
  return take_dither<Features>(state, i);
}

/// As `for_each_quad`, with the quad's dither as the last argument of `body`.
template <class In, class Out, unsigned Features, class Body>
FEWBITS_INLINE void for_each_dithered_quad(const span& work, Body body) {
  dither_source draws = dither_source_of<Features>(work.draws[0]);
  // `body` is passed on as it is: with a lambda around it, g++ would optimise all of it once more.
  for_each_quad<In, Out, quad_size, (Features & feature::draws) != 0>(
      work, body, [&](i64 begin, i64 end) FEWBITS_HOT { seek_dither<Features>(draws, begin, end); },
      [&](i64 i) FEWBITS_HOT { return take_dither<Features>(draws, i); });
}

/// Widens a quad's 16-bit dither values to one in each 32-bit lane.
FEWBITS_INLINE quad widen_dither(const wide& dithers) {
  const wide front = widen_halves(dithers.first);
  const wide back = widen_halves(dithers.second);
  return {front.first, front.second, back.first, back.second};
}
