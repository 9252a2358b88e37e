// Maps an element's row-major position to its offset in a tensor or in the random stream, and to its group. A GPU has
// no instruction that divides 64-bit integers, so the host turns every length into a multiplier.
#pragma once

#include <cuda_runtime.h>

#include "../describe/groups.hpp"

#define FEWBITS_DEVICE __device__ __forceinline__

namespace fewbits::detail::gpu {
namespace {

/// Division by `value` as a multiplication. 2^`shift` is the least power of two that is at least `value`, and
/// `multiplier` is the next integer above 2^(63 + `shift`) / `value`. That divides every number under 2^63 exactly
/// (Granlund and Montgomery 1994).
struct divisor {
  i64 value;
  u64 multiplier;
  int shift;
};

inline divisor divisor_of(i64 length) {
  const auto value = static_cast<u64>(greater<i64>(length, 1));
  int shift = 0;
  while (u64{1} << shift < value) ++shift;
  // Long division of 2^shift, whose quotient starts with a 1, for 63 more places.
  u64 quotient = 1;
  u64 rest = (u64{1} << shift) - value;
  for (int place = 0; place < 63; ++place) {
    const bool fits = 2 * rest >= value;
    quotient = 2 * quotient + (fits ? 1 : 0);
    rest = 2 * rest - (fits ? value : 0);
  }
  return {static_cast<i64>(value), quotient + 1, shift};
}

struct division {
  i64 quotient;
  i64 rest;
};

FEWBITS_DEVICE division divide(i64 number, const divisor& by) {
  const auto quotient = static_cast<i64>(__umul64hi(2 * static_cast<u64>(number), by.multiplier) >> by.shift);
  return {quotient, number - quotient * by.value};
}

/// A `layout` with its last dimension first. The outermost length is not needed.
struct device_layout {
  byte* data;
  u64 first;
  i64 padded_at;  // the offset of a whole tensor's last element, after which the rest of a byte is cleared
  int inner_rank;
  u64 strides[max_rank];
  divisor lengths[max_rank - 1];
};

inline device_layout for_device(const layout& source, bool is_whole = false) {
  device_layout result{
      source.data, static_cast<u64>(source.first), is_whole ? source.count - 1 : INT64_MIN, source.rank - 1, {}, {}};
  for (int d = 0; d < source.rank; ++d) {
    result.strides[d] = static_cast<u64>(source.strides[source.rank - 1 - d]);
    if (d < result.inner_rank) result.lengths[d] = divisor_of(source.shape[source.rank - 1 - d]);
  }
  return result;
}

/// Sets the `offset` of the element at `position`, modulo 2^64. False unless `Count` elements from there share a row.
template <int Count, bool IsContiguous>
FEWBITS_DEVICE bool locate(const device_layout& source, i64 position, u64& offset) {
  if (IsContiguous || source.inner_rank == 0) {
    offset = source.first + static_cast<u64>(position) * (IsContiguous ? 1 : source.strides[0]);
    return true;
  }
  offset = source.first;
  FEWBITS_NO_UNROLL
  for (int d = 0; d < source.inner_rank; ++d) {
    const division index = divide(position, source.lengths[d]);
    if (Count > 1 && d == 0 && index.rest + Count > source.lengths[0].value) return false;
    offset += static_cast<u64>(index.rest) * source.strides[d];
    position = index.quotient;
  }
  offset += static_cast<u64>(position) * source.strides[source.inner_rank];
  return true;
}

struct device_grid {
  divisor row_length;
  divisor plane_rows;
  divisor group_rows;
  divisor group_length;
  i64 plane_bands;
  i64 row_groups;
};

inline device_grid for_device(const grid& groups) {
  return {divisor_of(groups.row_length),
          divisor_of(groups.plane_rows),
          divisor_of(groups.group_rows),
          divisor_of(groups.group_length),
          groups.plane_bands,
          groups.row_groups};
}

struct group_place {
  i64 group;
  i64 left_in_group;  // both count from this element on
  i64 left_in_row;
};

template <bool IsContiguous>
FEWBITS_DEVICE group_place group_at(const device_grid& groups, i64 position) {
  i64 column = position;
  i64 first_group = 0;
  if (!IsContiguous && position >= groups.row_length.value) {
    const division row = divide(position, groups.row_length);
    const division plane = divide(row.quotient, groups.plane_rows);
    const i64 band = plane.quotient * groups.plane_bands + divide(plane.rest, groups.group_rows).quotient;
    first_group = band * groups.row_groups;
    column = row.rest;
  }
  const division along = divide(column, groups.group_length);
  return {first_group + along.quotient, groups.group_length.value - along.rest, groups.row_length.value - column};
}

}  // namespace
}  // namespace fewbits::detail::gpu
