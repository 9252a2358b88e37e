// Moves elements that are smaller than a byte.
#pragma once

#include "../platform/atomic.hpp"
#include "../platform/basics.hpp"

namespace fewbits::detail {
namespace {

/// Changes some bits of a byte, whose others another thread may be changing.
inline void replace_bits(byte& target, unsigned mask, unsigned bits) {
  byte held = load_shared(&target);
  while (!replace_shared(target, held, static_cast<byte>((held & ~mask) | (bits & mask)))) held = load_shared(&target);
}

/// Offsets and the count are in bits. No byte outside either range is touched.
FEWBITS_NOINLINE inline void copy_bits(byte* to, i64 to_bit, const byte* from, i64 from_bit, i64 count) {
  while (count > 0) {
    byte* const target = to + (to_bit >> 3);
    const byte* const source = from + (from_bit >> 3);
    i64 moved = 0;
    if ((to_bit & 7) == 0 && (from_bit & 7) == 0 && count >= 8) {
      copy_bytes(target, source, count >> 3);
      moved = align_down(count, 8);
    } else if ((to_bit & 7) == 0 && count >= 64) {
      const u64 word = read_as<u64>(source) >> (from_bit & 7);
      copy_bytes(target, &word, 7);
      moved = 56;
    } else {
      moved = lesser(count, 8 - (to_bit & 7));
      unsigned bits = load_shared(source);
      if ((from_bit & 7) + moved > 8) bits |= unsigned{load_shared(source + 1)} << 8;
      bits >>= from_bit & 7;
      if (moved == 8) {
        *target = static_cast<byte>(bits);
      } else {
        replace_bits(*target, ((1U << moved) - 1) << (to_bit & 7), bits << (to_bit & 7));
      }
    }
    to_bit += moved;
    from_bit += moved;
    count -= moved;
  }
}

/// Elements that start at `first` in `data`, and lie `step` apart. Both count elements.
struct spaced {
  byte* data;
  i64 first;
  i64 step;
  bool is_private;  // no other thread has elements in its bytes

  [[nodiscard]] FEWBITS_INLINE spaced after(i64 count) const { return {data, first + count, step, is_private}; }
};

/// Ones in every second group of `width` bits, from the lowest.
constexpr u64 alternate_groups(int width) { return UINT64_MAX / ((u64{1} << width) + 1); }

/// One of the two steps is 1, and the other is -1.
FEWBITS_NOINLINE inline void copy_reversed(spaced to, spaced from, i64 count, int bits) {
  constexpr i64 capacity = 32;
  for (i64 done = 0, length = 0; done < count; done += length) {
    length = lesser(count - done, capacity * 64 / bits);
    const auto lowest = [&](spaced side) {
      return (side.step == 1 ? side.first + done : side.first - done - length + 1) * bits;
    };
    const i64 words = divide_up(length * bits, 64);
    u64 forwards[capacity];
    u64 backwards[capacity];
    forwards[words - 1] = 0;
    copy_bits(bytes_of(forwards), 0, from.data, lowest(from), length * bits);
    for (i64 k = 0; k < words; ++k) {
      u64 word = forwards[words - 1 - k];
      FEWBITS_UNROLL
      for (int width = 32; width >= 2; width /= 2) {
        if (width >= 4 || bits == 2)
          word = (word >> width & alternate_groups(width)) | (word & alternate_groups(width)) << width;
      }
      backwards[k] = word;
    }
    copy_bits(to.data, lowest(to), bytes_of(backwards), 64 * words - length * bits, length * bits);
  }
}

FEWBITS_NOINLINE inline void copy_fields(spaced to, spaced from, i64 count, int bits) {
  if (to.step == 1 && from.step == 1)
    return copy_bits(to.data, to.first * bits, from.data, from.first * bits, count * bits);
  if (to.step + from.step == 0 && absolute(to.step) == 1) return copy_reversed(to, from, count, bits);
  for (i64 i = 0; i < count; ++i) {
    const i64 source = (from.first + i * from.step) * bits;
    const i64 target = (to.first + i * to.step) * bits;
    const unsigned field = unsigned{load_shared(from.data + (source >> 3))} >> (source & 7) << (target & 7);
    const unsigned mask = ((1U << bits) - 1) << (target & 7);
    byte& held = to.data[target >> 3];
    if (to.is_private) {
      held = static_cast<byte>((held & ~mask) | (field & mask));
    } else {
      replace_bits(held, mask, field);
    }
  }
}

}  // namespace
}  // namespace fewbits::detail
