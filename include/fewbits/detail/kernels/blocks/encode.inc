// Encodes a chunk: fits each group, shares each block's units among its groups, and packs the bytes.

/// Turns a vector of groups' words from columns into order.
template <int Words>
FEWBITS_INLINE void put_in_order(u32* words) {
  vec now[Words];
  FEWBITS_UNROLL
  for (int k = 0; k < Words; ++k) now[k] = column(words, k);
  // Each round of zips moves one bit of the column's number below the group's.
  FEWBITS_UNROLL
  for (int bit = Words / 2; bit > 0; bit /= 2) {
    FEWBITS_UNROLL
    for (int k = 0; k < Words; ++k) {
      if ((k & bit) != 0) continue;
      wide zips = join(now[k], now[k | bit]);
      now[k] = zips.first;
      now[k | bit] = zips.second;
    }
  }
  FEWBITS_UNROLL
  for (int k = 0; k < Words; ++k) store(words + k * lanes, now[k]);
}

template <class Format, bool IsWeighted>
bool encode_chunk(const u32* values, u32* weights, int count, byte* blocks) {
  constexpr int words = Format::group_length / 4;
  align_spills();
  const auto groups = static_cast<int>(align_up(count / Format::group_length, lanes));
  if (groups <= 0) return true;  // or g++ warns that nothing may have filled `out`
  chunk out;
  if constexpr (IsWeighted) {
    encode_weighted<Format>(values, weights, groups, out);
  } else {
    encode_as_ggml<Format>(values, groups, out);
  }
  vec largest_unit = splat(0);
  for (int g = 0; g < groups; g += lanes) {
    put_in_order<words>(out.codes + g * words);
    for (int k = 0; k < Format::sets; ++k)
      largest_unit = max_signed(largest_unit, load(out.units[k] + g) & splat(format<f16>::magnitude_mask));
  }
  write_blocks<Format>(out, count, blocks);
  return !any(above(largest_unit, splat(format<f16>::max_code)));
}
