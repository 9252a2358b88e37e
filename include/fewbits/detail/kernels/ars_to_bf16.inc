// Stochastic rounding of long spans from fp32 to bf16 with ARS. Rounding is so little work here that the generator and
// the loop set the pace, so this case has a loop of its own, which takes AES's first two rounds from a table.
//
// The first round moves each byte of a block's number into a column of its own. The second substitutes byte by byte,
// and is linear after that. So the state after both is a function of the lowest byte, xored with a function of the rest
// (Bernstein and Schwabe, "New AES software speed records", 2008).

/// The table's period: the blocks whose numbers differ only in the lowest byte.
constexpr u32 period_blocks = 256;
constexpr i64 period_length = period_blocks * block_draws;
constexpr int tabled_keys = keys_before_rounds + 2;

/// What each lowest byte changes in the state after two rounds. Like its draws, a block's entry takes 2 bytes for each
/// element.
struct ars_table {
  alignas(cache_line) u16 entries[period_length];
};

template <bool IsWide>
FEWBITS_INLINE void fill_ars_table(const ars_keys& keys, ars_table& table) {
  const vec of_block_0 = encrypt<IsWide, 0, tabled_keys>({splat(0), splat(0)}, keys).first;
  vec counters = ars_counters(0);
  for (i64 i = 0; i < period_length; i += quad_size) {
    const wide states = encrypt<IsWide, 0, tabled_keys>(take_ars_counters(counters), keys);
    store_wide(table.entries + i, {states.first ^ of_block_0, states.second ^ of_block_0});
  }
}

/// A place in the random stream.
struct table_cursor {
  vec base;  // the state of the period's first block, in every block of the vector
  i64 used;  // how many of the period's elements are behind us
};

/// The states after two rounds for the quad at element `i`, which follows the last one that `current` gave.
template <bool IsWide>
FEWBITS_INLINE wide tabled_states(const ars_keys& keys, const ars_table& table, u32 first_block, i64 i,
                                  table_cursor& current) {
  if (!FEWBITS_RARELY(current.used > period_length - quad_size)) {
    const wide entries = load_wide(table.entries + current.used);
    current.used += quad_size;
    return {entries.first ^ current.base, entries.second ^ current.base};
  }
  // This quad may lie in two periods, so it is computed, and the table serves from the next one.
  vec counters = ars_counters(first_block + static_cast<u32>(i >> 3));
  const wide states = encrypt<IsWide, 0, tabled_keys>(take_ars_counters(counters), keys);
  const u32 next_block = first_block + static_cast<u32>((i + quad_size) >> 3);
  const vec start = splat(next_block - next_block % period_blocks) & low_words_of_blocks();
  current = {encrypt<IsWide, 0, tabled_keys>({start, start}, keys).first, next_block % period_blocks * block_draws};
  return states;
}

/// Rounds a span without gaps, in the same order as `for_each_quad`. That loop will not do here: it cannot say which
/// quad comes next, and it tests for each quad what is a template parameter here.
template <bool IsWide, bool IsNonTemporal>
FEWBITS_NOINLINE void round_with_ars_table(const span& work) {
  // These keys are applied early, during the quad before. Without wide AES that is all of them, so that vectors are
  // split into blocks only once.
  constexpr int begun_keys = IsWide ? ars_key_count - 2 : ars_key_count;
  constexpr u64 distance = prefetch_distance * 5 / 8;
  align_spills();
  const ars_keys keys = *work.draws[0].keys;
  const u32 first_block = work.draws[0].first_block;
  ars_table table;
  fill_ars_table<IsWide>(keys, table);

  const byte* const from = work.at[0];
  byte* const to = work.at[1];
  const i64 count = work.count;
  const i64 turn_length = thresholds.two_stream_turn;
  const i64 stream_size = work.reads_two_streams ? stream_length(count, thresholds.two_stream_span) : 0;
  i64 end_of_turn = stream_size != 0 ? turn_length : -1;
  table_cursor current{/*base=*/splat(0), /*used=*/period_length};
  table_cursor of_other_stream = current;
  const auto begin_quad = [&](i64 i) FEWBITS_HOT {
    return encrypt<IsWide, tabled_keys, begun_keys>(tabled_states<IsWide>(keys, table, first_block, i, current), keys);
  };
  wide begun = begin_quad(0);
  for (i64 i = 0, next = 0; i != count; i = next) {
    // Half a quad is prefetched here and half below, since memory serves evenly spaced requests best.
    const byte* const in = from + bytes_for<float>(i);
    if (IsNonTemporal) prefetch_elements<float, quad_size / 2>(in, distance);
    wide dithers = begun;
    if constexpr (IsWide) dithers = encrypt</*IsWide=*/true, begun_keys, ars_key_count>(begun, keys);
    next = i + quad_size;
    if (FEWBITS_RARELY(next == end_of_turn) && next != 2 * stream_size) {
      next += next <= stream_size ? stream_size - turn_length : -stream_size;
      end_of_turn = next + turn_length;
      // If the other stream's cursor were in registers, clang would move it about for every quad.
      table_cursor& parked = *opaque(&of_other_stream);
      const table_cursor left = current;
      current = {load(&parked.base), parked.used};
      store(&parked.base, left.base);
      parked.used = left.used;
    }
    begun = begin_quad(next);

    const wide front = load_in_packing_order(in);
    const wide back = load_in_packing_order(in + 2 * sizeof(vec));
    quad x{front.first, front.second, back.first, back.second};
    if (IsNonTemporal) prefetch_elements<float, quad_size / 2>(in, distance + 2 * sizeof(vec));
    if (FEWBITS_RARELY(any_nan(x))) x = quiet_for_bf16(x);
    put(to + bytes_for<bf16>(i), IsNonTemporal, pack_dithered({x.a, x.b}, dithers.first),
        pack_dithered({x.c, x.d}, dithers.second));
  }
}

/// Rounds the span and returns true, if the kernel makes its own draws and the span is long enough to repay the table.
template <unsigned Features>
FEWBITS_INLINE bool try_ars_table(const span& work) {
  if constexpr ((Features & feature::ars) != 0 && lanes > 1) {
    if (work.count >= thresholds.ars_table_span && work.draws[0].made == nullptr && !work.has_gaps) {
      // With wide AES, this too waits only for memory.
      if (work.draws[0].has_wide_aes && hands_over<float, bf16>(work)) return streaming::try_ars_table<Features>(work);
      constexpr bool is_one_block = lanes == 4;  // and so all AES is wide
      if (work.draws[0].has_wide_aes) {
        (work.stores_non_temporal ? round_with_ars_table</*IsWide=*/true, /*IsNonTemporal=*/true>
                                  : round_with_ars_table</*IsWide=*/true, /*IsNonTemporal=*/false>)(work);
      } else {
        (work.stores_non_temporal ? round_with_ars_table<is_one_block, /*IsNonTemporal=*/true>
                                  : round_with_ars_table<is_one_block, /*IsNonTemporal=*/false>)(work);
      }
      return true;
    }
  }
  return false;
}
