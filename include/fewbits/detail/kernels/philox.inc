// Philox4x32, several blocks to a vector.

/// What the first two rounds compute from the words that all blocks share.
struct philox_start {
  u32 first_key;
  u32 second_keys[2];
  u32 last_word;
};

FEWBITS_INLINE philox_start start_philox(const block_input& input) {
  const auto key = [&](int round, int k) FEWBITS_HOT { return philox_key(input.seed, round, k); };
  const u64 first = u64{philox_multipliers[1]} * static_cast<u32>(input.stream);
  const u64 second = u64{philox_multipliers[0]} * (static_cast<u32>(first >> 32) ^ input.block_high ^ key(0, 0));
  return {static_cast<u32>(input.stream >> 32) ^ key(0, 1),
          {static_cast<u32>(first) ^ key(1, 0), static_cast<u32>(second >> 32) ^ key(1, 1)},
          static_cast<u32>(second)};
}

/// A vector of blocks after two rounds.
FEWBITS_INLINE quad first_rounds(const philox_start& start, const u32* counters) {
  const product one = philox_multiply(philox_load(counters), splat(philox_multipliers[0]));
  const product two = philox_multiply(one.high ^ splat(start.first_key), splat(philox_multipliers[1]));
  return {two.high ^ splat(start.second_keys[0]), two.low, one.low ^ splat(start.second_keys[1]),
          splat(start.last_word)};
}

FEWBITS_INLINE quad next_round(const quad& words, const wide& keys) {
  const product first = philox_multiply(words.a, splat(philox_multipliers[0]));
  const product second = philox_multiply(words.c, splat(philox_multipliers[1]));
  return {xor3(second.high, words.b, keys.first), second.low, xor3(first.high, words.d, keys.second), first.low};
}

/// Takes independent vectors of blocks through the other rounds side by side, which hides the multiplier's latency.
template <class... States>
FEWBITS_INLINE void finish_blocks(const wide* keys, int rounds, u32* out, States... states) {
  FEWBITS_UNROLL
  for (int round = 2; round < 7; ++round) ((states = next_round(states, keys[round])), ...);
  if (rounds > 7) {
    FEWBITS_UNROLL
    for (int round = 7; round < 10; ++round) ((states = next_round(states, keys[round])), ...);
  } else {
    // Each round reorders the lanes, and seven are an odd number.
    ((states = each([](vec v) FEWBITS_HOT { return philox_reorder(v); }, states)), ...);
  }
  ((philox_store(out, states), out += 4 * philox_lanes), ...);
}

template <int... Chain>
FEWBITS_INLINE void philox_batch(std::integer_sequence<int, Chain...> /*chains*/, const philox_start& start,
                                 const wide* keys, int rounds, const u32* counters, u32* out) {
  finish_blocks(keys, rounds, out, first_rounds(start, counters + Chain * philox_lanes)...);
}

inline void philox(const block_input& input, const block_range* ranges, int range_count, u32* out) {
  constexpr int batch = philox_chains * philox_lanes;
  // This also aligns the frame, in which clang would otherwise spill the keys across cache lines.
  alignas(cache_line) u32 counters[max_blocks + 2 * spare_blocks];
  i64 total = 0;
  for (const block_range* blocks = ranges; blocks < ranges + range_count; ++blocks) {
    FEWBITS_ASSERT(total + blocks->count <= max_blocks);
    vec next = lane_numbers() + splat(blocks->first);
    FEWBITS_NO_UNROLL
    for (u32 i = 0; i < blocks->count; i += lanes, next = next + splat(lanes)) store(counters + total + i, next);
    total += blocks->count;
  }
  for (int i = 0; i < batch; i += lanes) store(counters + total + i, splat(0));
  wide keys[10];
  keys[0] = {splat(philox_key(input.seed, 0, 0)), splat(philox_key(input.seed, 0, 1))};
  FEWBITS_UNROLL
  for (int round = 1; round < 10; ++round)
    keys[round] = {keys[round - 1].first + splat(philox_key(0, 1, 0)),
                   keys[round - 1].second + splat(philox_key(0, 1, 1))};
  const philox_start start = start_philox(input);
  u64 wanted = input.ahead;
  const u64 batch_bytes = lanes > 1 ? input.ahead_bytes * batch : 0;
  for (i64 i = 0; i < total; i += batch, wanted += batch_bytes) {
    for (u64 line = 0; line < batch_bytes; line += cache_line) prefetch(wanted + line);
    philox_batch(std::make_integer_sequence<int, philox_chains>{}, start, keys, input.rounds, counters + i,
                 out + 4 * i);
  }
}
