// Where a block format keeps an array of small numbers. Each layout moves `Count` fields to or from one byte each,
// eight at a time in a 64-bit word.
#pragma once

#include "../traits/format.hpp"

namespace fewbits::detail {
namespace {

constexpr u64 in_each_byte(unsigned value) { return 0x0101010101010101U * value; }

/// Fields of `Bits` from byte `Offset`. The first `Stripe` fields take the low bits of `Stripe` bytes, and the next
/// ones the bits above, until those bytes are full.
template <int Offset, int Bits, int Stripe>
struct plane {
  static constexpr int bits = Bits;
  static constexpr int stripe = Stripe;
  static constexpr int per_byte = 8 / Bits;
  static constexpr int width = lesser(Stripe, 8);
  static constexpr u64 mask = in_each_byte((1U << Bits) - 1);

  FEWBITS_INLINE static constexpr int byte_of(int i) { return Offset + i / (Stripe * per_byte) * Stripe + i % Stripe; }
  FEWBITS_INLINE static constexpr int shift_of(int i) { return i / Stripe % per_byte * Bits; }

  /// Takes the bits from `Skipped` up.
  template <int Count, int Skipped = 0>
  FEWBITS_INLINE static void write(byte* block, const byte* fields) {
    FEWBITS_UNROLL
    for (int at = 0; at < Count / per_byte; at += width) {
      const byte* const first = fields + at / Stripe * Stripe * per_byte + at % Stripe;
      u64 word = 0;
      if constexpr (Bits == 1 && Stripe == 1) {
        // The product adds byte k's bit at 56 + k. Its other terms do not meet, and so cannot carry.
        word = (read_as<u64>(first) >> Skipped & mask) * 0x0102040810204080U >> 56;
      } else {
        FEWBITS_UNROLL
        for (int k = 0; k < per_byte; ++k)
          word |= (u64{read_as<unsigned_of<8 * width>>(first + k * Stripe)} >> Skipped & mask) << k * Bits;
      }
      copy_bytes(block + Offset + at, &word, width);
    }
  }

  /// The eight fields from `i`.
  FEWBITS_INLINE static u64 read(const byte* block, int i) {
    u64 word = 0;
    FEWBITS_UNROLL
    for (int k = 0; k < 8; k += width)
      word |= (u64{read_as<unsigned_of<8 * width>>(block + byte_of(i + k))} >> shift_of(i + k) & mask) << 8 * k;
    return word;
  }
};

/// Fields whose low and high bits lie in two planes.
template <class Low, class High>
struct planes {
  using low = Low;
  using high = High;
  static constexpr int bits = Low::bits + High::bits;

  template <int Count>
  FEWBITS_INLINE static void write(byte* block, const byte* fields) {
    Low::template write<Count>(block, fields);
    High::template write<Count, Low::bits>(block, fields);
  }

  FEWBITS_INLINE static u64 read(const byte* block, int i) {
    return Low::read(block, i) | High::read(block, i) << Low::bits;
  }
};

/// Two sets of eight 6-bit fields in three words. The first four of each set have a word. The last four have their
/// high bits above those, and share the third word for their low bits.
template <int Offset>
struct six_bit_sets {
  static constexpr int bits = 6;

  template <int Count>
  FEWBITS_INLINE static void write(byte* block, const byte* fields) {
    u32 words[3] = {};
    for (int set = 0; set < 2; ++set) {
      const u32 last_four = read_as<u32>(fields + 8 * set + 4);
      words[set] = read_as<u32>(fields + 8 * set) | (last_four & 0x30303030) << 2;
      words[2] |= (last_four & 0x0F0F0F0F) << 4 * set;
    }
    copy_bytes(block + Offset, words, sizeof words);
  }

  FEWBITS_INLINE static u64 read(const byte* block, int i) {
    const u32 own = read_as<u32>(block + Offset + i / 2);
    const u32 last_four = (read_as<u32>(block + Offset + 8) >> i / 2 & 0x0F0F0F0F) | (own >> 2 & 0x30303030);
    return u64{last_four} << 32 | (own & 0x3F3F3F3F);
  }
};

}  // namespace
}  // namespace fewbits::detail
