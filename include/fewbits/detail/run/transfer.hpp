// Copies elements between any layout and a contiguous buffer.
#pragma once

#include "../describe/layout.hpp"
#include "../kernels/arguments.hpp"
#include "../platform/atomic.hpp"

namespace fewbits::detail {
namespace {

template <class T>
FEWBITS_INLINE void copy_each(byte* to, i64 to_step, const byte* from, i64 from_step, i64 count) {
  for (i64 i = 0; i < count; ++i) copy_bytes(to + i * to_step, from + i * from_step, sizeof(T));
}

/// Steps are in bytes.
FEWBITS_NOINLINE inline void copy_strided(byte* to, i64 to_step, const byte* from, i64 from_step, i64 count, i64 size) {
  switch (size) {
    case 1: return copy_each<byte>(to, to_step, from, from_step, count);
    case 2: return copy_each<u16>(to, to_step, from, from_step, count);
    case 4: return copy_each<u32>(to, to_step, from, from_step, count);
    default: return copy_each<u64>(to, to_step, from, from_step, count);
  }
}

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

FEWBITS_NOINLINE inline void transfer(const layout& tensor, i64 position, i64 count, byte* buffer, bool to_buffer) {
  const i64 size = tensor.bits / 8;
  const i64 stride = row_stride(tensor);
  row_cursor row(tensor, position);
  for (i64 done = 0; done < count;) {
    const i64 length = size == 0 && stride != 1 ? 1 : lesser(count - done, row.left());
    byte* const there = byte_at(tensor, row.offset());
    byte* const here = buffer + done * size;
    if (size == 0) {
      const i64 bit = row.offset() * tensor.bits & 7;
      const i64 filled = done * tensor.bits;
      copy_bits(to_buffer ? buffer : there, to_buffer ? filled : bit, to_buffer ? there : buffer,
                to_buffer ? bit : filled, length * tensor.bits);
    } else if (stride == 1) {
      copy_bytes(to_buffer ? here : there, to_buffer ? there : here, length * size);
    } else {
      copy_strided(to_buffer ? here : there, to_buffer ? size : stride * size, to_buffer ? there : here,
                   to_buffer ? stride * size : size, length, size);
    }
    done += length;
    row.advance(length);
  }
}

/// Fills `buffer`, and pads it with zeros to a whole granule.
FEWBITS_NOINLINE inline void gather(const layout& from, i64 position, i64 count, byte* buffer) {
  const i64 whole = from.bits < 8 ? 0 : count * from.bits / 8;
  const i64 padded = align_up(count, granule) * from.bits / 8;
  if (padded > whole) clear_bytes(buffer + whole, padded - whole);
  transfer(from, position, count, buffer, true);
}

FEWBITS_INLINE void scatter(const layout& to, i64 position, i64 count, const void* buffer) {
  transfer(to, position, count, bytes_of(buffer), false);
}

/// Up to `limit` elements, readable to a whole granule: where they lie if possible, or else in `buffer`.
FEWBITS_NOINLINE inline span read_some(const layout& from, i64 position, i64 limit, byte* buffer, i64 capacity) {
  const span direct = span_at(from, position);
  const i64 whole = align_down(lesser(direct.length, limit), granule);
  if (whole > 0) return {direct.start, whole};
  const i64 count = lesser(limit, capacity);
  gather(from, position, count, buffer);
  return {buffer, count};
}

}  // namespace
}  // namespace fewbits::detail
