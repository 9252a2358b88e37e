// The ARS generator (Advanced Randomization System, from Random123), which is AES rounds on a counter.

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

/// The latency of AES's rounds is longer than a quad's work. So this many of a quad's keys are applied early, during
/// the quad before.
constexpr int early_keys = ars_key_count / 2;

/// Applies the other keys. A template for nvcc's sake, as `ars_blocks` is.
template <class Keys>
FEWBITS_INLINE wide finish_ars_blocks(const Keys& keys, const wide& begun) {
  return encrypt</*IsWide=*/true, early_keys, ars_key_count>(begun, keys);
}
