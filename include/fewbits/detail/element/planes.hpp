// The bit layouts in which ggml's blocks pack small integers, such as codes and the scales of sub-blocks. Each layout's
// `write` packs `Count` fields from one byte each, and its `read` unpacks eight into the bytes of a 64-bit word.
#pragma once

#include "../traits/format.hpp"

namespace fewbits::detail {
namespace {

constexpr u64 in_each_byte(unsigned value) { return 0x0101010101010101U * value; }

/// Fields of `Bits` bits, from byte `Offset` of the block. The first `Stripe` fields take the low bits of `Stripe`
/// consecutive bytes, and the next ones the bits above, until those bytes are full. For example, with 4 bits and a
/// stripe of 16, as in Q4_0, byte i has field i in its low nibble and field i + 16 in its high one.
template <int Offset, int Bits, int Stripe>
struct plane {
  static constexpr int bits = Bits;
  static constexpr int stripe = Stripe;
  static constexpr int per_byte = 8 / Bits;
  static constexpr int width = lesser(Stripe, 8);
  static constexpr u64 mask = in_each_byte((1U << Bits) - 1);

  FEWBITS_INLINE static constexpr int byte_of(int i) { return Offset + i / (Stripe * per_byte) * Stripe + i % Stripe; }
  FEWBITS_INLINE static constexpr int shift_of(int i) { return i / Stripe % per_byte * Bits; }

  /// Stores bits `Skipped` and up of each field.
  template <int Count, int Skipped = 0>
  FEWBITS_INLINE static void write(byte* block, const byte* fields) {
    FEWBITS_UNROLL
    for (int at = 0; at < Count / per_byte; at += width) {
      const byte* const first = fields + at / Stripe * Stripe * per_byte + at % Stripe;
      u64 word = 0;
      if constexpr (Bits == 1 && Stripe == 1) {
        // The product moves byte k's bit to bit 56 + k. No two partial products overlap, so nothing carries.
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

template <class Layout>
inline constexpr bool has_two_planes = false;
template <class Low, class High>
inline constexpr bool has_two_planes<planes<Low, High>> = true;

/// The eight scales and eight mins of Q4_K and Q5_K, 6 bits each, in three 32-bit words. The first four scales have a
/// byte each in the first word, and the first four mins in the second. The last four of each keep their high 2 bits at
/// the top of those bytes, and share the third word for their low 4 bits.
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
