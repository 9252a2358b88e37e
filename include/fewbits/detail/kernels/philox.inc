// Philox4x32, several blocks to a vector.

/// What the first two rounds compute from the words that all blocks share.
struct philox_start {
  u32 first_key;
  u32 second_keys[2];
  u32 last_word;
};

FEWBITS_INLINE philox_start start_philox(const philox_input& input) {
  const u64 first = u64{philox_multipliers[1]} * input.stream_low;
  const u64 second = u64{philox_multipliers[0]} * (static_cast<u32>(first >> 32) ^ input.block_high ^ input.keys[0][0]);
  return {input.stream_high ^ input.keys[0][1],
          {static_cast<u32>(first) ^ input.keys[1][0], static_cast<u32>(second >> 32) ^ input.keys[1][1]},
          static_cast<u32>(second)};
}

template <int Chains>
FEWBITS_INLINE void philox_blocks(const philox_input& input, const philox_start& start, const u32* counters, u32* out) {
  const vec first_multiplier = splat(philox_multipliers[0]);
  const vec second_multiplier = splat(philox_multipliers[1]);
  quad state[unsigned{Chains}];
  FEWBITS_UNROLL
  for (int chain = 0; chain < Chains; ++chain) {
    const product one = philox_multiply(philox_load(counters + chain * philox_lanes), first_multiplier);
    const product two = philox_multiply(one.high ^ splat(start.first_key), second_multiplier);
    state[chain] = {two.high ^ splat(start.second_keys[0]), two.low, one.low ^ splat(start.second_keys[1]),
                    splat(start.last_word)};
  }
  const auto round = [&](int number) FEWBITS_HOT {
    FEWBITS_UNROLL
    for (quad& words : state) {
      const product first = philox_multiply(words.a, first_multiplier);
      const product second = philox_multiply(words.c, second_multiplier);
      words = {xor3(second.high, words.b, splat(input.keys[number][0])), second.low,
               xor3(first.high, words.d, splat(input.keys[number][1])), first.low};
    }
  };
  for (int number = 2; number < input.rounds; ++number) round(number);
  FEWBITS_UNROLL
  for (int chain = 0; chain < Chains; ++chain) philox_store(out + 4 * chain * philox_lanes, state[chain]);
}

/// Writes the blocks of all runs one after another, four words each.
inline void philox(const philox_input& input, const block_run* runs, int run_count, u32* out) {
  u32 counters[max_blocks + 2 * widest_lanes];
  i64 total = 0;
  for (const block_run* blocks = runs; blocks < runs + run_count; ++blocks) {
    for (u32 i = 0; i < blocks->count; i += lanes)
      store(counters + total + i, lane_numbers() + splat(blocks->first + i));
    total += blocks->count;
  }
  store(counters + total, splat(0));
  const philox_start start = start_philox(input);
  constexpr int batch = philox_chains * philox_lanes;
  i64 i = 0;
  for (; i + batch - philox_lanes < total; i += batch)
    philox_blocks<philox_chains>(input, start, counters + i, out + 4 * i);
  for (; i < total; i += philox_lanes) philox_blocks<1>(input, start, counters + i, out + 4 * i);
}
