// Transposing, for tensors whose last axis is not the one that is contiguous.

/// Calls `body(k, address)` for each of `lanes` rows.
template <class Body>
FEWBITS_INLINE void for_each_row(byte* first, i64 pitch, Body body) {
  FEWBITS_UNROLL
  for (int k = 0; k < lanes; ++k, first = opaque(first + pitch)) body(k, first);
}

FEWBITS_INLINE void transpose_square(vec (&square)[lanes]) {
  // Each round swaps one bit of the lane's index with one of the row's.
  FEWBITS_UNROLL
  for (int bit = 1; bit < lanes; bit *= 2) {
    FEWBITS_UNROLL
    for (int k = 0; k < lanes; ++k) {
      if ((k & bit) != 0) continue;
      wide unzipped = bit < 4 ? unzip_in_blocks(square[k], square[k | bit]) : unzip_blocks(square[k], square[k | bit]);
      square[k] = unzipped.first;
      square[k | bit] = unzipped.second;
    }
  }
}

/// Writes the transpose of `rows` x `columns` elements of 1, 2 or 4 bytes. Both are multiples of `lanes`, and the
/// distances between rows are in bytes. One kernel serves all sizes, since every call on a view compiles it.
inline void transpose(const byte* from, i64 from_pitch, byte* to, i64 to_pitch, i64 rows, i64 columns, i64 size,
                      bool exceeds_cache) {
  // As in `hands_over`, memory serves eight rows at a time better than sixteen.
  if (!is_streaming_target && exceeds_cache)
    return streaming::transpose(from, from_pitch, to, to_pitch, rows, columns, size, exceeds_cache);
  align_spills();
  for (i64 row = 0; row < rows; row += lanes) {
    for (i64 column = 0; column < columns; column += lanes) {
      vec square[lanes];
      byte* const source = bytes_of(from + row * from_pitch + column * size);
      // The hardware prefetcher cannot follow so many rows.
      if (exceeds_cache && column * size % cache_line == 0)
        for_each_row(source, from_pitch, [&](int /*k*/, const byte* at) FEWBITS_HOT {
          prefetch(address_of(at) + static_cast<u64>(max_lanes * from_pitch));
        });
      if (size == 4) {
        for_each_row(source, from_pitch, [&](int k, const byte* at) FEWBITS_HOT { square[k] = load(at); });
      } else {
        for_each_row(source, from_pitch, [&](int k, const byte* at) FEWBITS_HOT {
          square[k] = size == 2 ? load_extended<u16>(at) : load_extended<byte>(at);
        });
      }
      transpose_square(square);
      byte* const destination = to + column * to_pitch + row * size;
      if (size == 4) {
        for_each_row(destination, to_pitch, [&](int k, byte* at) FEWBITS_HOT { store(at, square[k]); });
      } else {
        for_each_row(destination, to_pitch, [&](int k, byte* at) FEWBITS_HOT {
          vec packed =
              size == 2 ? pack<u16>(square[k], square[k]) : pack<byte>({square[k], square[k], square[k], square[k]});
          size == 2 ? copy_bytes(at, &packed, 2 * lanes) : copy_bytes(at, &packed, lanes);
        });
      }
    }
  }
}
