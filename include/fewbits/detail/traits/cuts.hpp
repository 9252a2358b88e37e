// For shard.hpp: which indices of one dimension a rank holds, and the intervals that they form. There may be trillions
// of intervals, so they are counted by formula. Only a dimension that three placements cut into pieces needs a loop
// over them.
#pragma once

#include "../../view.hpp"
#include "../platform/basics.hpp"

namespace fewbits::detail {

/// What one placement keeps of the indices that earlier placements left. It splits them into `pieces` pieces of
/// `piece_length`, and keeps `kept` indices from `start` in each. Of the shorter piece that may remain at the end, it
/// keeps `last_kept` from `last_start`.
struct cut {
  i64 dimension;
  i64 pieces;
  i64 piece_length;
  i64 start;
  i64 kept;
  i64 last_start;
  i64 last_kept;
};

struct cut_list {
  cut items[max_rank];
  std::size_t size;
};

namespace {

struct interval {
  i64 begin;
  i64 length;
};

/// A rank's part of `length` indices. Shares are rounded up, so the last ranks may get fewer, or none.
inline interval share_of_rank(i64 length, i64 ranks, i64 rank) {
  const i64 share = divide_up(length, ranks);
  if (length == 0 || rank >= divide_up(length, share)) return {length, 0};
  return {rank * share, lesser(share, length - rank * share)};
}

inline cut make_cut(i64 dimension, i64 length, i64 factor, i64 ranks, i64 rank) {
  const i64 piece = greater<i64>(divide_up(length, ranks == 1 ? 1 : factor), 1);
  const interval whole = share_of_rank(piece, ranks, rank);
  const interval last = share_of_rank(length % piece, ranks, rank);
  return {dimension, length / piece, piece, whole.begin, whole.length, last.begin, last.length};
}

/// The sum of `(first + j * step) / divisor` over `j < count`, modulo 2^64. It counts the lattice points under a line,
/// and swaps the axes as Euclid's algorithm does.
inline u64 sum_of_quotients(u64 first, u64 step, u64 count, u64 divisor) {
  u64 sum = 0;
  while (count != 0) {
    const u64 pairs = count % 2 == 0 ? count / 2 * (count - 1) : (count - 1) / 2 * count;
    sum += step / divisor * pairs + first / divisor * count;
    step %= divisor;
    const u64 end = first % divisor + step * count;
    first = end % divisor;
    count = end / divisor;
    const u64 next_divisor = step;
    step = divisor;
    divisor = next_divisor;
  }
  return sum;
}

/// One dimension of a shard that is not empty along it. A gap is where two neighbouring local indices are not
/// neighbours in the global tensor.
class held_indices {
 public:
  held_indices(const cut_list& all, i64 dimension, i64 length) : length_(length) {
    for (std::size_t k = 0; k < all.size; ++k) {
      cut c = all.items[k];
      if (c.dimension != dimension) continue;
      c.start += skipped_;
      c.last_start += skipped_;
      // A cut that keeps one interval only shifts the indices.
      const bool has_gaps = c.kept != 0 && c.kept != c.piece_length && (c.pieces > 1 || c.last_kept != 0);
      skipped_ = has_gaps ? 0 : c.kept != 0 ? c.start : begin_of(c, c.pieces);
      if (has_gaps) cuts_[depth_++] = c;
    }
  }

  [[nodiscard]] i64 global_index(i64 local) const {
    i64 index = skipped_ + local;
    for (int k = depth_; k-- > 0;) index = before(cuts_[k], index);
    return index;
  }

  [[nodiscard]] u64 interval_count() const { return gaps(depth_, skipped_, skipped_ + length_ - 1) + 1; }

  /// The local index at which interval `number` starts, or the length if there is none.
  [[nodiscard]] i64 start_of(u64 number) const {
    if (number == 0) return 0;
    i64 low = 0;  // `number` gaps lie between it and that start
    i64 high = length_;
    while (high - low > 1) {
      const i64 middle = low + (high - low) / 2;
      const u64 passed = gaps(depth_, skipped_ + low, skipped_ + middle);
      if (passed >= number) {
        high = middle;
      } else {
        low = middle;
        number -= passed;
      }
    }
    return high;
  }

 private:
  static i64 piece_of(const cut& c, i64 index) { return lesser(index / c.kept, c.pieces); }

  static i64 begin_of(const cut& c, i64 piece) {
    return piece * c.piece_length + (piece < c.pieces ? c.start : c.last_start);
  }

  /// What an index was before the cut.
  static i64 before(const cut& c, i64 index) {
    const i64 piece = piece_of(c, index);
    return begin_of(c, piece) + (index - piece * c.kept);
  }

  /// The sum of `piece_of(c, first + j * step)` over `j < count`, modulo 2^64.
  static u64 sum_of_pieces(const cut& c, i64 first, i64 step, i64 count) {
    const i64 whole = lesser(count, divide_up(greater<i64>(c.pieces * c.kept - first, 0), step));
    return sum_of_quotients(static_cast<u64>(first), static_cast<u64>(step), static_cast<u64>(whole),
                            static_cast<u64>(c.kept)) +
           static_cast<u64>(count - whole) * static_cast<u64>(c.pieces);
  }

  /// The gaps from index `first` to index `last` of those that the first `depth` cuts leave.
  [[nodiscard]] u64 gaps(int depth, i64 first, i64 last) const {
    if (depth == 0) return 0;
    const cut& c = cuts_[depth - 1];
    const i64 from = piece_of(c, first);
    const i64 to = piece_of(c, last);
    if (from == to) return gaps(depth - 1, before(c, first), before(c, last));
    return static_cast<u64>(to - from) + gaps(depth - 1, before(c, first), begin_of(c, from) + c.kept - 1) +
           gaps_in_pieces(depth - 1, from + 1, to - from - 1) + gaps(depth - 1, begin_of(c, to), before(c, last));
  }

  /// The gaps that earlier cuts left inside `count` whole pieces of cut `k`.
  [[nodiscard]] u64 gaps_in_pieces(int k, i64 first_piece, i64 count) const {
    if (k == 0 || count == 0) return 0;
    const cut& c = cuts_[k];
    const i64 first = begin_of(c, first_piece);
    const i64 last = first + c.kept - 1;
    if (k == 1) {
      return sum_of_pieces(cuts_[0], last, c.piece_length, count) -
             sum_of_pieces(cuts_[0], first, c.piece_length, count);
    }
    u64 sum = 0;
    for (i64 j = 0; j < count; ++j) sum += gaps(k, first + j * c.piece_length, last + j * c.piece_length);
    return sum;
  }

  cut cuts_[max_rank] = {};  // those with gaps
  int depth_ = 0;
  i64 skipped_ = 0;  // the shift from the cuts that follow the last one with gaps
  i64 length_;
};

}  // namespace
}  // namespace fewbits::detail
