// Gives a kernel its dither, under any generator.
//
// A draw is an element's 16 random bits, and its dither is their complement, `0xFFFF - draw`. Adding the dither to a
// 16-bit fraction carries exactly when the draw is under the fraction. Kernels either read draws from a buffer, or
// compute ARS in their own registers.

FEWBITS_INLINE wide no_dither() { return {splat(0), splat(0)}; }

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
