// Copies elements between any layout and a contiguous buffer.
#pragma once

#include "../describe/layout.hpp"
#include "../kernels/arguments.hpp"
#include "fields.hpp"

namespace fewbits::detail {
namespace {

/// Elements that follow each other in memory.
struct contiguous {
  byte* start;
  i64 length;
};

/// As many as there are from `position`: none if the row is strided or the element starts inside a byte.
FEWBITS_INLINE contiguous contiguous_at(const layout& source, i64 position) {
  if (row_stride(source) != 1) return {nullptr, 0};
  i64 offset = source.first + position;
  i64 left = source.count - position;
  if (source.rank > 1) {
    const row_cursor row(source, position);
    offset = row.offset();
    left = row.left();
  }
  return {byte_at(source, offset), (offset * source.bits & 7) == 0 ? left : 0};
}

template <class T>
FEWBITS_INLINE void copy_each(byte* to, i64 to_step, const byte* from, i64 from_step, i64 count) {
  const auto copy = [&](i64 i) FEWBITS_HOT { copy_bytes(to + i * to_step, from + i * from_step, sizeof(T)); };
  i64 i = 0;
  FEWBITS_NO_UNROLL
  for (i64 fours = count >> 2; fours > 0; --fours, i += 4) copy(i), copy(i + 1), copy(i + 2), copy(i + 3);
  FEWBITS_NO_UNROLL
  for (; i < count; ++i) copy(i);
}

/// Steps are in bytes. The loops are so short that their place in a cache line changes their speed by a third, so that
/// is not left to the linker.
FEWBITS_LINE_ALIGNED inline void copy_strided(byte* to, i64 to_step, const byte* from, i64 from_step, i64 count,
                                              i64 size) {
  switch (size) {
    case 1: return copy_each<byte>(to, to_step, from, from_step, count);
    case 2: return copy_each<u16>(to, to_step, from, from_step, count);
    case 4: return copy_each<u32>(to, to_step, from, from_step, count);
    default: return copy_each<u64>(to, to_step, from, from_step, count);
  }
}

FEWBITS_NOINLINE inline void transfer(const layout& tensor, i64 position, i64 count, byte* buffer, bool to_buffer) {
  const i64 size = tensor.bits / 8;
  const i64 stride = row_stride(tensor);
  row_cursor row(tensor, position);
  for (i64 done = 0; done < count;) {
    const i64 length = lesser(count - done, row.left());
    byte* const there = byte_at(tensor, row.offset());
    byte* const here = buffer + done * size;
    if (size == 0) {
      const spaced own{buffer, done, 1, /*is_private=*/true};
      const spaced users{tensor.data, row.offset(), stride, /*is_private=*/false};
      copy_fields(to_buffer ? own : users, to_buffer ? users : own, length, tensor.bits);
    } else if (size == 4 && length < 8) {
      // For so few, a call would cost more than the copies.
      FEWBITS_NO_UNROLL
      for (i64 i = 0; i < length; ++i) {
        byte* const own = here + 4 * i;
        byte* const users = there + 4 * i * stride;
        copy_bytes(to_buffer ? own : users, to_buffer ? users : own, 4);
      }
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

/// Fills `buffer`, and pads it with zeros to a multiple of `unit` elements.
FEWBITS_NOINLINE inline void gather(const layout& from, i64 position, i64 count, byte* buffer, i64 unit = max_step) {
  const i64 whole = from.bits < 8 ? 0 : count * from.bits >> 3;
  const i64 padded = align_up(count, unit) * from.bits >> 3;
  if (padded > whole) clear_bytes(buffer + whole, padded - whole);
  if (whole > 0 && is_dense(from)) return copy_bytes(buffer, byte_at(from, from.first + position), whole);
  transfer(from, position, count, buffer, /*to_buffer=*/true);
}

FEWBITS_INLINE void scatter(const layout& to, i64 position, i64 count, const void* buffer) {
  if (to.bits < 8 || !is_dense(to)) return transfer(to, position, count, bytes_of(buffer), /*to_buffer=*/false);
  copy_bytes(byte_at(to, to.first + position), buffer, count * to.bits >> 3);
}

/// Up to `limit` elements, readable to a multiple of `unit`: where they lie if possible, or else in `buffer`.
FEWBITS_INLINE contiguous read_some(const layout& from, i64 position, i64 limit, i64 unit, contiguous buffer) {
  const contiguous there = contiguous_at(from, position);
  const i64 whole = align_down(lesser(there.length, limit), unit);
  if (whole > 0) return {there.start, whole};
  gather(from, position, lesser(limit, buffer.length), buffer.start, unit);
  return {buffer.start, lesser(limit, buffer.length)};
}

/// Clears the rest of the last byte of a whole packed tensor.
FEWBITS_INLINE void clear_padding(const tensor& source, const layout& target) {
  const i64 used = target.count * target.bits & 7;
  if (used != 0 && source.strides == nullptr) replace_bits(*byte_at(target, target.count), 0xFFU << used, 0);
}

}  // namespace
}  // namespace fewbits::detail
