// Reordering packed codes, with shifts and masks on whole words.

/// Swaps each field selected by `fields` with the one `Distance` bits above it.
template <int Distance>
FEWBITS_INLINE vec swap_fields(vec word, u32 fields) {
  const vec difference = (word ^ (word >> Distance)) & splat(fields);
  return word ^ difference ^ (difference << Distance);
}

/// Reverses the order of the fields in each byte. The span counts bytes.
template <int Bits>
faults reverse_fields(const span& work, const conversion& /*rule*/) {
  const bool non_temporal = work.stores_non_temporal;
  // A quad of bytes is one vector, which is less work than the loop around it.
  for_each_quad<byte, byte, step_size>(work, [&](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
    FEWBITS_UNROLL
    for (int at = 0; at < step_size; at += quad_size) {
      const vec swapped = swap_fields<4>(load(in + at), 0x0F0F0F0F);
      put(out + at, non_temporal, Bits == 2 ? swap_fields<2>(swapped, 0x33333333) : swapped);
    }
  });
  return 0;
}

/// For a repacking that keeps the order. The span counts bytes.
inline faults copy_span(const span& work, const conversion& /*rule*/) {
  std::memmove(work.at[1], work.at[0], static_cast<std::size_t>(work.count));
  return 0;
}

/// Transposes a quad of 16-byte blocks into one vector for each of their four words.
FEWBITS_INLINE quad by_word(const quad& q) {
  const quad pairs = {evens(q.a, q.b), odds(q.a, q.b), evens(q.c, q.d), odds(q.c, q.d)};
  return {evens(pairs.a, pairs.c), evens(pairs.b, pairs.d), odds(pairs.a, pairs.c), odds(pairs.b, pairs.d)};
}

/// The inverse of `by_word`.
FEWBITS_INLINE quad by_block(const quad& q) {
  const quad pairs = {zip_first(q.a, q.c), zip_first(q.b, q.d), zip_second(q.a, q.c), zip_second(q.b, q.d)};
  return {zip_first(pairs.a, pairs.b), zip_second(pairs.a, pairs.b), zip_first(pairs.c, pairs.d),
          zip_second(pairs.c, pairs.d)};
}

/// Swaps the high half of `a` with the low half of `b`.
FEWBITS_INLINE void swap_halves(vec& a, vec& b) {
  const vec difference = ((a >> 16) ^ b) & splat(0xFFFF);
  a = a ^ (difference << 16);
  b = b ^ difference;
}

/// Moves blocks of 32 nibbles to or from the split order, in which element j shares a byte with element j + 16. The
/// span counts blocks. `HighFirst` says that the other order has each byte's first element in its high nibble.
template <bool ToSplit, bool HighFirst>
faults split_blocks(const span& work, const conversion& /*rule*/) {
  const auto flip = [](vec word) FEWBITS_HOT { return HighFirst ? swap_fields<4>(word, 0x0F0F0F0F) : word; };
  // These interleave the nibbles of a word's two halves, and take them apart.
  const auto zip = [](vec word) FEWBITS_HOT { return swap_fields<4>(swap_fields<8>(word, 0x0000FF00), 0x00F000F0); };
  const auto unzip = [](vec word) FEWBITS_HOT { return swap_fields<8>(swap_fields<4>(word, 0x00F000F0), 0x0000FF00); };
  for (i64 block = 0; block < work.count; block += lanes) {
    quad words = by_word(load_codes<u32>(work.at[0] + 16 * block));
    words = ToSplit ? each(flip, words) : each(unzip, quad{words.a, words.c, words.b, words.d});
    swap_halves(words.a, words.c);
    swap_halves(words.b, words.d);
    words = ToSplit ? each(zip, quad{words.a, words.c, words.b, words.d}) : each(flip, words);
    store_codes<u32>(work.at[1] + 16 * block, by_block(words), work.stores_non_temporal);
  }
  return 0;
}
