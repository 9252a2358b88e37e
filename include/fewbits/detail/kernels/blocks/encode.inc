// Encodes a chunk into ggml's blocks: fits each group, quantizes the sub-blocks' scales and mins, and packs the bytes.

/// Transposes the code words of `lanes` groups from columns back to one group after another.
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
FEWBITS_NOINLINE bool encode_chunk(const u32* values, u32* weights, int count, byte* blocks) {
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
      largest_unit = max_signed(largest_unit, load(out.units[k] + g) & splat(Format::unit_mask));
  }
  write_blocks<Format>(out, count, blocks);
  return !any(above(largest_unit, splat(Format::largest_unit)));
}

/// Each group's sum of `weight * error^2` under a chunk's blocks. It is in fp64, where no weight makes it vanish.
template <class Format>
FEWBITS_NOINLINE void weighted_errors(const u32* values, const u32* weights, const byte* blocks, u64* errors) {
  constexpr int length = Format::group_length;
  align_spills();
  alignas(cache_line) u32 decoded[chunk_length], columns[chunk_length];
  decode_blocks<Format, float>(blocks, chunk_length, bytes_of(decoded), /*non_temporal=*/false);
  for (int i = 0; i < chunk_length; i += max_lanes * length)
    load_columns<float, length>(bytes_of(decoded + i), 4 * length, columns + i);
  for (int g = 0; g < chunk_length / length; g += lanes) {
    wide sum = splat_wide(0);
    for (int i = 0; i < length; ++i) {
      const wide residual = to_double(fsub(column(values + g * length, i), column(columns + g * length, i)));
      sum = fadd(sum, fmul(fmul(residual, residual), to_double(column(weights + g * length, i))));
    }
    store_wide(errors + g, sum);
  }
}

/// Encodes with an imatrix. Our search follows a heuristic, and ggml's unweighted result may do better by luck. So each
/// block takes the better of the two.
template <class Format>
bool encode_with_importance(const u32* values, u32* weights, int count, byte* blocks) {
  byte searched[max_chunk_bytes] = {}, plain[max_chunk_bytes] = {};
  alignas(cache_line) u32 normalised[chunk_length];
  copy_bytes(normalised, weights, sizeof normalised);
  const bool is_finite = encode_chunk<Format, /*IsWeighted=*/true>(values, normalised, count, searched);
  encode_chunk<Format, /*IsWeighted=*/false>(values, nullptr, count, plain);
  u64 errors[2][max_chunk_groups];
  weighted_errors<Format>(values, weights, searched, errors[0]);
  weighted_errors<Format>(values, weights, plain, errors[1]);
  for (int index = 0; index < count / Format::length; ++index) {
    double sums[2] = {};
    for (int g = index * Format::groups; g < (index + 1) * Format::groups; ++g) {
      for (int k = 0; k < 2; ++k) sums[k] = strict::add(sums[k], bit_cast<double>(errors[k][g]));
    }
    // Compared as bit patterns, a sum that is NaN loses.
    const bool is_plain_better = is_finite && strict::bits(sums[1]) < strict::bits(sums[0]);
    copy_bytes(blocks + index * Format::size, (is_plain_better ? plain : searched) + index * Format::size,
               Format::size);
  }
  return is_finite;
}

template <class Format, bool IsWeighted>
constexpr encoding_kernel* encoder_for() {
  if constexpr (IsWeighted && Format::has_search) {
    return encode_with_importance<Format>;
  } else {
    return encode_chunk<Format, /*IsWeighted=*/false>;
  }
}

template <class Format, bool IsWeighted>
constexpr encoding_kernel& encoder = *encoder_for<Format, IsWeighted>();
