// Swizzles one-byte scales into the 128x4 tiles that Blackwell's tensor cores read, and back. A row's four scales in a
// tile are one word, and each 16 bytes of the tile hold the words of four rows that lie 32 apart.

/// Moves 128 rows of `max_lanes` words to or from that many tiles, of which only the first `count` exist.
template <bool ToTiles>
void swizzle(byte* rows, i64 pitch, byte* tiles, i64 count) {
  align_spills();
  for (i64 first = 0; first < count; first += lanes) {
    for (i64 row = 0; row < 32; ++row) {
      const four<byte*> words =
          each([&](int k) FEWBITS_HOT { return rows + (row + 32 * k) * pitch + 4 * first; }, four<int>{0, 1, 2, 3});
      byte blocks[16 * lanes] = {};
      if constexpr (ToTiles)
        store_codes<u32>(blocks, by_block(each([](const byte* at) FEWBITS_HOT { return load(at); }, words)),
                         /*non_temporal=*/false);
      FEWBITS_UNROLL
      for (i64 k = 0; k < lanes; ++k) {
        byte* const block = tiles + 512 * (first + k) + 16 * row;
        if (first + k < count)
          ToTiles ? copy_bytes(block, blocks + 16 * k, 16) : copy_bytes(blocks + 16 * k, block, 16);
      }
      if constexpr (!ToTiles) {
        const quad q = by_word(load_codes<u32>(blocks));
        store(words.a, q.a), store(words.b, q.b), store(words.c, q.c), store(words.d, q.d);
      }
    }
  }
}
