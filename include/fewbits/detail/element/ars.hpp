// The ARS4x32 generator with 7 rounds (Salmon et al. 2011), in software. It is AES's round function, with round keys
// that are made by adding a constant.
#pragma once

#include "../platform/basics.hpp"

namespace fewbits::detail {
namespace {

constexpr int ars_rounds = 7;
constexpr int ars_key_count = ars_rounds + 1;

/// The round keys, each as two 64-bit halves. They serve all blocks whose counters differ only in the lowest 32 bits,
/// because the rest of the counter is XORed into the first key.
struct ars_keys {
  u64 halves[ars_key_count][2];
};

/// Each round adds to the key the leading 64 bits of the fractions of the golden ratio and of sqrt(3). `flips` is XORed
/// into every result. That costs nothing, since the last key is XORed into the result anyway.
FEWBITS_ANYWHERE constexpr void make_ars_keys(u64 seed, u64 stream, u32 block_high, u64 flips, ars_keys& keys) {
  keys.halves[0][0] = seed ^ u64 { block_high } << 32;
  keys.halves[0][1] = stream;
  FEWBITS_UNROLL
  for (u64 round = 1; round <= ars_rounds; ++round) {
    keys.halves[round][0] = (seed + round * 0x9E3779B97F4A7C15) ^ (round == ars_rounds ? flips : 0);
    keys.halves[round][1] = round * 0xBB67AE8584CAA73B ^ (round == ars_rounds ? flips : 0);
  }
}

/// What a byte in a column's first row adds to the column: 2, 1, 1 and 3 times its S-box value (FIPS 197, 5.1).
template <class Word>
struct aes_columns {
  Word of[256];
};

template <class Word>
FEWBITS_HOST_DEVICE constexpr aes_columns<Word> make_aes_columns() {
  const auto doubled = [](Word x) { return x << 1 ^ (x >> 7) * 0x11B; };
  const auto column = [&](Word inverse) {
    // A byte's rotations, folded back from its shifts.
    const Word shifts = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
    const Word substitute = (shifts ^ shifts >> 8 ^ 0x63) & 0xFF;
    return doubled(substitute) * 0x01000001 ^ substitute * 0x01010100;
  };
  // The powers of 3 are all of the field but 0, so the inverse of the kth is the (255 - k)th.
  Word powers[256] = {1};
  for (int k = 1; k < 256; ++k) powers[k] = powers[k - 1] ^ doubled(powers[k - 1]);
  aes_columns<Word> table{{column(0)}};
  for (int k = 0; k < 255; ++k) table.of[powers[k]] = column(powers[255 - k]);
  return table;
}

/// A template, so that only the files that use ARS compute it.
template <class Word>
FEWBITS_TABLE aes_columns<Word> aes_table = make_aes_columns<Word>();

template <class Word>
FEWBITS_ANYWHERE constexpr void ars_block(const ars_keys& keys, Word block_low, Word* out) {
  const auto key = [&](int round, int column)
                       FEWBITS_HOT { return static_cast<Word>(keys.halves[round][column / 2] >> 32 * (column % 2)); };
  Word state[] = {key(0, 0) ^ block_low, key(0, 1), key(0, 2), key(0, 3)};
  FEWBITS_UNROLL
  for (int round = 1; round <= ars_rounds; ++round) {
    const auto next = [&](int column) FEWBITS_HOT {
      // ShiftRows takes row k from k columns to the right. Its share of MixColumns is the first row's, rotated. The
      // last round has no MixColumns.
      const auto part = [&](int row) FEWBITS_HOT {
        const Word mixed = aes_table<Word>.of[state[(column + row) % 4] >> 8 * row & 0xFF];
        const Word word = round < ars_rounds ? mixed : mixed >> 8 & 0xFF;
        return word << 8 * row | word >> (32 - 8 * row) % 32;
      };
      return key(round, column) ^ part(0) ^ part(1) ^ part(2) ^ part(3);
    };
    const Word columns[] = {next(0), next(1), next(2), next(3)};
    FEWBITS_UNROLL
    for (int column = 0; column < 4; ++column) state[column] = columns[column];
  }
  FEWBITS_UNROLL
  for (int column = 0; column < 4; ++column) out[column] = state[column];
}

}  // namespace
}  // namespace fewbits::detail
