// The quick check, which passes only calls that are plainly valid: contiguous rows that lie apart. It names no cause.
// Whatever it declines goes to the full checks. It is inline, so what the compiler knows costs nothing to check,
// and it hands out no address of a view, so the compiler need not even build one.
#pragma once

#include "call.hpp"

namespace fewbits::detail {
namespace {

/// What a planner returns for a call that the direct route does not take.
constexpr errc declined = errc::not_contiguous;

/// Whole bytes from `start` up to the address `end`, which skip `gap` of them after every `length` elements.
struct rows {
  byte* start = nullptr;
  u64 end = 0;
  i64 count = 0;   // 0 for a tensor that is not like this
  i64 length = 0;  // 0 if it is one row
  i64 gap = 0;
  int bits = 0;
};

FEWBITS_NOINLINE inline rows rows_of_slice(byte* data, i64 first, dims shape, dims strides, int bits, bool is_written) {
  layout found;
  if (!check_tensor({data, first, 0, &shape, &strides, bits}, is_written, found).ok() || found.rank > 2 ||
      row_stride(found) != 1)
    return {};
  const i64 length = found.rank == 1 ? 0 : row_length(found);
  const i64 pitch = found.rank == 1 ? 0 : found.strides[0];
  if (pitch < 0 || ((found.first | row_length(found) | pitch) * found.bits & 7) != 0) return {};
  return {byte_at(found, found.first),
          address_of(found.data) + static_cast<u64>(extent_of(found).end >> 3),
          found.count,
          length,
          (pitch - length) * found.bits / 8,
          found.bits};
}

FEWBITS_INLINE rows rows_of(const tensor& source, bool is_written) {
  if (source.strides != nullptr)
    return rows_of_slice(source.data, source.first, *source.shape, *source.strides, source.bits, is_written);
  u64 count = source.size;
  u64 seen = 0;
  if (source.shape != nullptr) {
    const dims& shape = *source.shape;
    count = static_cast<u64>(shape[0]);
    if (FEWBITS_RARELY(shape.size() - 1 >= max_rank)) return {};
    for (std::size_t d = 1; d < shape.size(); ++d) {
      seen |= count | static_cast<u64>(shape[d]);
      count *= static_cast<u64>(shape[d]);
    }
  }
  // No product overflowed if every factor is under 2^32. Negative lengths are not.
  const u64 bits = count * static_cast<u64>(source.bits);
  const u64 end = address_of(source.data) + bits / 8;
  const bool is_valid = (seen | count) >> 32 == 0 && bits % 8 == 0 && source.data != nullptr &&
                        address_of(source.data) < end && end <= UINTPTR_MAX;
  return {source.data, end, is_valid ? static_cast<i64>(count) : 0, 0, 0, source.bits};
}

FEWBITS_INLINE bool are_apart(const rows& a, const rows& b) {
  return a.end <= address_of(b.start) || b.end <= address_of(a.start);
}

/// A call with an input and an output. With only an input, that is both.
struct plain_call : call_size {
  rows in;
  rows out;
};

/// Whether an array of parameters or draws has `count` contiguous elements, and is apart from the tensors.
FEWBITS_INLINE bool is_plain_array(const plain_call& made, const rows& array, i64 count, layout& result) {
  make_dense(result, array.start, 0, array.bits, count);
  return array.count == count && array.length == 0 && are_apart(array, made.in) && are_apart(array, made.out);
}

}  // namespace
}  // namespace fewbits::detail
