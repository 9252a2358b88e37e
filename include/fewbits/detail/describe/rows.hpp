// The fast path's checks, which pass only calls that are plainly valid: contiguous rows that do not overlap. They name
// no cause, since whatever they decline goes to the full checks. They are inlined, so what the compiler knows costs
// nothing to check, and they hand out no address of a view, so the compiler need not even build one.
#pragma once

#include "call.hpp"

namespace fewbits::detail {
namespace {

/// What a planner returns for a call that the fast path does not take.
constexpr errc needs_general_path = errc::not_contiguous;

/// A tensor as evenly spaced contiguous rows, from `start` up to the address `end`. Each row has `length` elements, and
/// `gap` bytes lie between two.
struct rows {
  byte* start = nullptr;
  u64 end = 0;
  i64 count = 0;   // 0 for a tensor that is not like this
  i64 length = 0;  // 0 if it is one row
  i64 gap = 0;
  int bits = 0;
};

/// For a tensor with strides, whose dimensions must merge into a row and at most one stride between rows.
FEWBITS_INLINE rows rows_of_strided(const tensor& source, bool is_written) {
  const dims& shape = *source.shape;
  if (shape.size() > max_rank || source.strides->size() != shape.size()) return {};
  u64 length = 1;
  u64 row_count = 1;
  u64 pitch = 0;
  u64 seen = 0;
  for (std::size_t d = shape.size(); d-- > 0;) {
    const auto size = static_cast<u64>(shape[d]);
    const auto stride = static_cast<u64>((*source.strides)[d]);
    if (size == 1) continue;
    seen |= size | stride | length | row_count;
    if (row_count == 1 && stride == length) {
      length *= size;
    } else if (row_count == 1 || stride == pitch * row_count) {
      if (row_count == 1) pitch = stride;
      row_count *= size;
    } else {
      return {};
    }
  }
  // No product overflowed if every factor is under 2^32. Negative numbers are not.
  const auto first = static_cast<u64>(source.first);
  const auto bits = static_cast<u64>(source.bits);
  const u64 reach = (row_count - 1) * pitch;
  const u64 end = address_of(source.data) + (first + reach + length) * bits / 8;
  if ((seen | length | row_count | length * row_count) >> 32 != 0 || (first | reach) >= max_offset_in(source) / 4 ||
      (first | length | pitch) * bits % 8 != 0 || source.data == nullptr || end <= address_of(source.data) ||
      end > UINTPTR_MAX || (is_written && row_count > 1 && pitch < length))
    return {};
  const auto row = static_cast<i64>(row_count == 1 ? 0 : length);
  return {source.data + first * bits / 8,
          end,
          static_cast<i64>(length * row_count),
          row,
          (static_cast<i64>(pitch) - row) * source.bits / 8,
          source.bits};
}

FEWBITS_INLINE rows rows_of(const tensor& source, bool is_written) {
  if (source.strides != nullptr) return rows_of_strided(source, is_written);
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

/// The fast path's counterpart of `checked_call`. If the call has only an input, that is `out` too.
struct contiguous_call : call_size {
  rows in;
  rows out;
};

/// Whether an array of parameters or draws has `count` contiguous elements, and is apart from the tensors.
FEWBITS_INLINE bool is_contiguous_array(const contiguous_call& call, const rows& array, i64 count, layout& result) {
  make_dense(result, array.start, 0, array.bits, count);
  return array.count == count && array.length == 0 && are_apart(array, call.in) && are_apart(array, call.out);
}

}  // namespace
}  // namespace fewbits::detail
