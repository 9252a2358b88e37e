// Transposing, for tensors whose last axis is not the one that is contiguous.

template <class T>
FEWBITS_INLINE void store_row(byte* to, vec row) {
  if constexpr (sizeof(T) == 2) row = pack<T>(row, row);
  if constexpr (sizeof(T) == 1) row = pack<T>({row, row, row, row});
  copy_bytes(to, &row, lanes * sizeof(T));
}

/// Writes the transpose of `rows` x `columns` elements of up to 32 bits. Both are multiples of `lanes`, and the
/// distances between rows are in bytes.
template <class T>
void transpose(const byte* from, i64 from_pitch, byte* to, i64 to_pitch, i64 rows, i64 columns) {
  for (i64 row = 0; row < rows; row += lanes) {
    for (i64 column = 0; column < columns; column += lanes) {
      vec square[lanes];
      FEWBITS_UNROLL
      for (int k = 0; k < lanes; ++k) square[k] = load_code<T>(from + (row + k) * from_pitch + bytes_for<T>(column));
      // log2(lanes) perfect shuffles are a transpose.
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
      FEWBITS_UNROLL
      for (int k = 0; k < lanes; ++k) store_row<T>(to + (column + k) * to_pitch + bytes_for<T>(row), square[k]);
    }
  }
}
