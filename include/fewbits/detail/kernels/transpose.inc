// Transposing, for tensors whose last axis is not the one that is contiguous.

FEWBITS_INLINE vec load_row(const byte* from, i64 size) {
  return size == 4 ? load(from) : size == 2 ? load_extended<u16>(from) : load_extended<byte>(from);
}

FEWBITS_INLINE void store_row(byte* to, vec row, i64 size) {
  if (size == 4) return store(to, row);
  if (size == 2) {
    const vec halves = pack<u16>(row, row);
    return copy_bytes(to, &halves, 2 * lanes);
  }
  const vec bytes = pack<byte>({row, row, row, row});
  copy_bytes(to, &bytes, lanes);
}

/// Writes the transpose of `rows` x `columns` elements of 1, 2 or 4 bytes. Both are multiples of `lanes`, and the
/// distances between rows are in bytes. One kernel serves all sizes, since every call on a view compiles it.
inline void transpose(const byte* from, i64 from_pitch, byte* to, i64 to_pitch, i64 rows, i64 columns, i64 size) {
  for (i64 row = 0; row < rows; row += lanes) {
    for (i64 column = 0; column < columns; column += lanes) {
      vec square[lanes];
      const byte* source = from + row * from_pitch + column * size;
      for (int k = 0; k < lanes; ++k, source += from_pitch) {
        square[k] = load_row(source, size);
        // The CPU finds no pattern in so many rows.
        prefetch(address_of(source) + static_cast<u64>(columns * size));
      }
      // log2(lanes) perfect shuffles are a transpose.
      FEWBITS_UNROLL
      for (int width = 1; width < lanes; width *= 2) {
        vec next[lanes];
        FEWBITS_UNROLL
        for (int k = 0; k < lanes / 2; ++k) {
          next[2 * k] = zip_first(square[k], square[k + lanes / 2]);
          next[2 * k + 1] = zip_second(square[k], square[k + lanes / 2]);
        }
        FEWBITS_UNROLL
        for (int k = 0; k < lanes; ++k) square[k] = next[k];
      }
      byte* target = to + column * to_pitch + row * size;
      for (int k = 0; k < lanes; ++k, target += to_pitch) store_row(target, square[k], size);
    }
  }
}
