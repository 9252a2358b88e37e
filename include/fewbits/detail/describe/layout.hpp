// Where each element of a tensor lies. Everything else names elements by their row-major position.
#pragma once

#include "../../view.hpp"
#include "../platform/basics.hpp"

namespace fewbits::detail {
namespace {

/// Dimensions that continue each other are merged, so a contiguous tensor has one. Offsets wrap modulo 2^64, which
/// lets a layout also describe a box of a huge global tensor.
struct layout {
  byte* data;
  i64 first;
  i64 count;
  int bits;
  int rank;
  i64 shape[max_rank + 1];  // one more, to view ranges as pairs of floats
  i64 strides[max_rank + 1];
};

FEWBITS_INLINE void make_dense(layout& target, byte* data, i64 first, int bits, i64 count) {
  target.data = data;
  target.first = first;
  target.count = count;
  target.bits = bits;
  target.rank = 1;
  target.shape[0] = count;
  target.strides[0] = 1;
}

FEWBITS_INLINE i64 wrapped_product(i64 a, i64 b) { return static_cast<i64>(static_cast<u64>(a) * static_cast<u64>(b)); }
FEWBITS_INLINE i64 wrapped_sum(i64 a, i64 b) { return static_cast<i64>(static_cast<u64>(a) + static_cast<u64>(b)); }

/// Adds a last dimension to a layout that began as one dense element.
FEWBITS_NOINLINE inline void add_dimension(layout& target, i64 length, i64 stride) {
  if (length == 1) return;
  target.count *= length;
  int last = target.rank - 1;
  if (target.shape[last] != 1 && target.strides[last] != wrapped_product(stride, length)) {
    last = target.rank++;
    target.shape[last] = 1;
  }
  target.shape[last] *= length;
  target.strides[last] = stride;
}

FEWBITS_INLINE i64 row_length(const layout& source) { return source.shape[source.rank - 1]; }
FEWBITS_INLINE i64 row_stride(const layout& source) { return source.strides[source.rank - 1]; }
FEWBITS_INLINE bool is_dense(const layout& source) { return source.rank == 1 && source.strides[0] == 1; }

/// The byte that holds the element at `offset`.
FEWBITS_INLINE byte* byte_at(const layout& source, i64 offset) { return source.data + (offset * source.bits >> 3); }

/// Steps through the rows of a layout that has elements, starting inside one.
class row_cursor {
 public:
  FEWBITS_NOINLINE row_cursor(const layout& source, i64 position) : source_(source), offset_(source.first) {
    for (int d = source.rank - 1; d >= 0; --d) {
      index_[d] = d == 0 ? position : position % source.shape[d];
      if (d > 0) position /= source.shape[d];
      offset_ = wrapped_sum(offset_, wrapped_product(index_[d], source.strides[d]));
      if (d == source.rank - 1) column_ = index_[d];
    }
  }

  [[nodiscard]] FEWBITS_INLINE i64 offset() const { return offset_; }

  /// The elements from here to the end of the row.
  [[nodiscard]] FEWBITS_INLINE i64 left() const { return row_length(source_) - column_; }

  /// Moves on by at most `left()` elements.
  FEWBITS_INLINE void advance(i64 count) {
    column_ += count;
    offset_ = wrapped_sum(offset_, wrapped_product(count, row_stride(source_)));
    if (left() > 0) return;
    column_ = 0;
    for (int d = source_.rank - 1; d > 0; --d) {
      offset_ = wrapped_sum(wrapped_sum(offset_, wrapped_product(-source_.shape[d], source_.strides[d])),
                            source_.strides[d - 1]);
      if (++index_[d - 1] < source_.shape[d - 1]) break;
      index_[d - 1] = 0;
    }
  }

 private:
  const layout& source_;
  i64 offset_;
  i64 column_ = 0;
  i64 index_[max_rank + 1];
};

}  // namespace
}  // namespace fewbits::detail
