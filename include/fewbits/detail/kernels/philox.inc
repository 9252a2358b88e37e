// The Philox4x32 generator (Salmon et al. 2011), with 7 or 10 rounds. It turns a 128-bit counter into a block of four
// random words. Here a quad holds `philox_lanes` blocks, with one vector for each of the four words.

/// Blocks differ only in the counter's lowest word. This is the part of the first two rounds that does not depend on
/// that word, so it is computed once, and saves two of their four multiplications.
struct philox_start {
  u32 first_key;
  u32 second_keys[2];
  u32 last_word;
};

FEWBITS_INLINE philox_start start_philox(const block_input& input) {
  const auto key = [&](int round, int k) FEWBITS_HOT { return philox_key(input.seed, round, k); };
  const u64 first = u64{philox_multipliers[1]} * static_cast<u32>(input.stream);
  const u64 second = u64{philox_multipliers[0]} * (static_cast<u32>(first >> 32) ^ input.block_high ^ key(0, 0));
  return {/*first_key=*/static_cast<u32>(input.stream >> 32) ^ key(0, 1),
          /*second_keys=*/{static_cast<u32>(first) ^ key(1, 0), static_cast<u32>(second >> 32) ^ key(1, 1)},
          /*last_word=*/static_cast<u32>(second)};
}

/// Runs the first two rounds on the blocks whose lowest counter words are at `counters`.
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

/// Runs the remaining rounds and stores the blocks. Several independent `states` are interleaved, which hides the
/// multiplier's latency.
template <class... States>
FEWBITS_INLINE void finish_blocks(const wide* keys, int rounds, u32* out, States... states) {
  FEWBITS_UNROLL
  for (int round = 2; round < 7; ++round) ((states = next_round(states, keys[round])), ...);
  if (rounds > 7) {
    FEWBITS_UNROLL
    for (int round = 7; round < 10; ++round) ((states = next_round(states, keys[round])), ...);
  } else {
    // Each round applies `philox_reorder` to the lanes. An even number of rounds cancels out, but seven leave one over.
    ((states = each([](vec v) FEWBITS_HOT { return philox_reorder(v); }, states)), ...);
  }
  ((philox_store(out, states), out += 4 * philox_lanes), ...);
}

/// Generates `philox_chains * philox_lanes` blocks.
template <int... Chain>
FEWBITS_INLINE void philox_batch(std::integer_sequence<int, Chain...> /*chains*/, const philox_start& start,
                                 const wide* keys, int rounds, const u32* counters, u32* out) {
  finish_blocks(keys, rounds, out, first_rounds(start, counters + Chain * philox_lanes)...);
}

/// The generator, a `block_kernel`. It lists the counters of all ranges first, so that short ranges share vectors.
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
  // The generator reads no memory, so meanwhile it prefetches the kernel's input. It takes the part after the one that
  // these blocks serve, so that the kernel finds even its last lines at hand.
  u64 prefetch_address = input.ahead + input.ahead_bytes * static_cast<u64>(total);
  const u64 batch_bytes = lanes > 1 ? input.ahead_bytes * batch : 0;
  for (i64 i = 0; i < total; i += batch, prefetch_address += batch_bytes) {
    for (u64 line = 0; line < batch_bytes; line += cache_line) prefetch(prefetch_address + line);
    philox_batch(std::make_integer_sequence<int, philox_chains>{}, start, keys, input.rounds, counters + i,
                 out + 4 * i);
  }
}
