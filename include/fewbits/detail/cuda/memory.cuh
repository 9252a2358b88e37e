// Loads and stores of one element or of eight, as patterns. Eight that are contiguous and aligned move 16 bytes at a
// time, or all at once if they take fewer.
#pragma once

#include "../traits/format.hpp"
#include "places.cuh"

namespace fewbits::detail::gpu {
namespace {

template <int Bits>
using field_for = std::conditional_t<Bits == 64, u64, u32>;

template <class Word, int Count>
struct small_array {
  Word at[Count];
};

template <int Bits, int Count>
using fields = small_array<field_for<Bits>, Count>;

template <int Bits>
FEWBITS_DEVICE byte* start_of(const byte* data, u64 offset) {
  const auto index = static_cast<i64>(offset);
  return const_cast<byte*>(data) + (Bits < 8 ? index * Bits >> 3 : index * (Bits / 8));
}

template <int Bits>
FEWBITS_DEVICE field_for<Bits> load_one(const byte* data, u64 offset) {
  const field_for<Bits> whole = *reinterpret_cast<const unsigned_of<Bits>*>(start_of<Bits>(data, offset));
  if constexpr (Bits < 8) {
    return whole >> offset * Bits % 8 & ((1U << Bits) - 1);
  } else {
    return whole;
  }
}

/// Stores one element. A packed one needs no atomic operation, because no other thread writes to its byte.
template <int Bits>
FEWBITS_DEVICE void store_one(const device_layout& to, u64 offset, field_for<Bits> pattern) {
  auto& stored = *reinterpret_cast<unsigned_of<Bits>*>(start_of<Bits>(to.data, offset));
  if constexpr (Bits < 8) {
    constexpr u32 field = (1U << Bits) - 1;
    const u64 shift = offset * Bits % 8;
    const u32 replaced = (static_cast<i64>(offset) == to.padded_at ? 0xFF : field) << shift;
    pattern = (stored & ~replaced) | (pattern & field) << shift;
  }
  stored = static_cast<unsigned_of<Bits>>(pattern);
}

/// Whether the eight elements from `offset` start on a multiple of 16 bytes, or of the `bits` bytes that they take.
FEWBITS_ANYWHERE bool is_aligned_for_eight(const byte* data, u64 offset, int bits) {
  return (8 * address_of(data) + offset * static_cast<u64>(bits)) % static_cast<u64>(8 * lesser(bits, 16)) == 0;
}

template <int Bits>
FEWBITS_DEVICE bool is_vectorizable(const device_layout& tensor, u64 offset) {
  return tensor.strides[0] == 1 && is_aligned_for_eight(tensor.data, offset, Bits);
}

inline bool is_contiguous(const layout& tensor) {
  return is_dense(tensor) && is_aligned_for_eight(tensor.data, static_cast<u64>(tensor.first), tensor.bits);
}

template <int Bits>
using words_of_eight = small_array<u32, (Bits + 3) / 4>;

template <int Bits>
FEWBITS_DEVICE words_of_eight<Bits> load_words(const byte* from) {
  words_of_eight<Bits> words{};
  if constexpr (Bits >= 16) {
    FEWBITS_UNROLL
    for (int k = 0; k < Bits / 4; k += 4) {
      const uint4 four = *reinterpret_cast<const uint4*>(from + 4 * k);
      words.at[k] = four.x, words.at[k + 1] = four.y, words.at[k + 2] = four.z, words.at[k + 3] = four.w;
    }
  } else if constexpr (Bits == 8) {
    const uint2 two = *reinterpret_cast<const uint2*>(from);
    words.at[0] = two.x, words.at[1] = two.y;
  } else {
    words.at[0] = *reinterpret_cast<const unsigned_of<8 * Bits>*>(from);
  }
  return words;
}

template <int Bits>
FEWBITS_DEVICE void store_words(byte* to, const words_of_eight<Bits>& words) {
  if constexpr (Bits >= 16) {
    FEWBITS_UNROLL
    for (int k = 0; k < Bits / 4; k += 4)
      *reinterpret_cast<uint4*>(to + 4 * k) = uint4{words.at[k], words.at[k + 1], words.at[k + 2], words.at[k + 3]};
  } else if constexpr (Bits == 8) {
    *reinterpret_cast<uint2*>(to) = uint2{words.at[0], words.at[1]};
  } else {
    *reinterpret_cast<unsigned_of<8 * Bits>*>(to) = static_cast<unsigned_of<8 * Bits>>(words.at[0]);
  }
}

/// The elements of one row, from `offset` on.
template <int Bits, int Count, bool IsContiguous>
FEWBITS_DEVICE fields<Bits, Count> load(const device_layout& from, u64 offset) {
  fields<Bits, Count> result{};
  if (Count == 1 || !(IsContiguous || is_vectorizable<Bits>(from, offset))) {
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k, offset += from.strides[0]) result.at[k] = load_one<Bits>(from.data, offset);
  } else if constexpr (Count == 8) {
    const words_of_eight<Bits> words = load_words<Bits>(start_of<Bits>(from.data, offset));
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      if constexpr (Bits == 64) {
        result.at[k] = u64{words.at[2 * k + 1]} << 32 | words.at[2 * k];
      } else {
        result.at[k] = words.at[k * Bits / 32] >> k * Bits % 32 & UINT32_MAX >> (32 - Bits);
      }
    }
  }
  return result;
}

/// Each pattern is cut to `Bits`.
template <int Bits, int Count, bool IsContiguous>
FEWBITS_DEVICE void store(const device_layout& to, u64 offset, const fields<Bits, Count>& patterns) {
  if (Count == 1 || !(IsContiguous || is_vectorizable<Bits>(to, offset))) {
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k, offset += to.strides[0]) store_one<Bits>(to, offset, patterns.at[k]);
  } else if constexpr (Count == 8) {
    words_of_eight<Bits> words{};
    FEWBITS_UNROLL
    for (int k = 0; k < Count; ++k) {
      if constexpr (Bits == 64) {
        words.at[2 * k] = static_cast<u32>(patterns.at[k]);
        words.at[2 * k + 1] = static_cast<u32>(patterns.at[k] >> 32);
      } else {
        words.at[k * Bits / 32] |= (patterns.at[k] & UINT32_MAX >> (32 - Bits)) << k * Bits % 32;
      }
    }
    store_words<Bits>(start_of<Bits>(to.data, offset), words);
  }
}

}  // namespace
}  // namespace fewbits::detail::gpu
