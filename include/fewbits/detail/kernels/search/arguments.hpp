// The plain data that passes between run/search.hpp and the kernels of the scale search. Those take `max_lanes` groups
// at a time, one group to a lane, and a piece of up to `longest_piece` elements of each.
#pragma once

#include "../../platform/strict.hpp"
#include "../arguments.hpp"

namespace fewbits::detail {
namespace {

/// Whether the array of zero points holds floats: float zero points, or offsets.
template <mapping Mapping>
constexpr bool has_floats = Mapping == mapping::float_zero || Mapping == mapping::offset;

/// A code book as kernels read it: 16 levels, and then the upper bound of the values that round to each. The bounds are
/// a transposed 4x4 table, with a row for each place within a quarter of the book, so that a lookup by quarter finds
/// one. The rest is padding for lookups to read.
struct book_words {
  static constexpr int bounds_at = 16;
  u32 words[bounds_at + 12 + max_lanes];
};

inline book_words words_of(const float* levels, int count) {
  book_words book{};
  copy_bytes(book.words, levels, 16 * sizeof(float));
  for (int k = 0; k < 16; ++k) book.words[book_words::bounds_at + k % 4 * 4 + k / 4] = book_bound(levels, count, k);
  return book;
}

/// A group's errors are summed in pieces of this many elements. That fixes the order of the sums, so it is part of the
/// results, and not a threshold to tune.
constexpr int longest_piece = 32;

/// The minimum, maximum and signed absmax of each group's finite elements.
struct group_stats {
  u32 lows[max_lanes];
  u32 highs[max_lanes];
  u32 signed_absmax[max_lanes];
  u32 left_out[max_lanes];  // counts the last piece's padding, NaNs and infinities
};

/// Adds a piece of each group, given as columns, to the statistics. If it `has_non_finite` elements, they become NaN.
using stats_kernel = void(u32* columns, int length, bool has_non_finite, group_stats&);

/// A search tries the usual choice (the one made without a search), and two variants of up to 24 shrink factors each.
constexpr int most_shrink_factors = 24;
constexpr int most_candidates = 1 + 2 * most_shrink_factors;

/// Long groups may gain from clipping far more than `shrink_factors` reach. So a coarse round goes on from the last of
/// those, and a fine round looks around the coarse one's best grid point. These two are the "far" rounds.
enum class search_round { first, coarse, fine };
constexpr int far_grid_points = 16;

/// The scales and zero points that a round tries. The first is the usual choice, and after a round the best so far.
struct candidates {
  int count;
  u32 coarse_shrink_factors[max_lanes];  // the best of that round
  alignas(cache_line) u32 scales[most_candidates][max_lanes];
  u32 zeros[most_candidates][max_lanes];   // integers, except under the mappings that have floats
  u64 errors[most_candidates][max_lanes];  // fp64, in squared steps
};

/// The scales that a search tries.
enum class search_grid {
  none,
  shrunk,  // the one that just covers the group, over each of `shrink_factors`
  powers,  // the usual one times 2, 1/2, 1/4 and so on
  e4m3,    // the usual one's neighbours, from two below to six above
};

struct search_constants {
  recipe_constants rule;
  bool is_by_peak;  // the scale comes from the signed absmax, and may be negative
  search_grid grid;
  bool looks_far;    // runs the coarse and fine rounds
  int variants;      // of the zero point, the sign or the offset
  int grid_points;   // for each of those
  u32 lowest_level;  // of the integer codes, or among the values of a float code or a book
  u32 highest_level;
  u32 shrink_factors[most_shrink_factors];
  book_words book;
};

struct search_kernels {
  /// Makes the usual choice, where that is not a `recipe_kernel`'s, and returns what one would.
  i64 (*choose)(const group_stats&, const search_constants&, candidates&);
  void (*propose)(const group_stats&, const search_constants&, search_round, candidates&);
  /// `weights` may be null only if no element is NaN.
  void (*add_errors)(const u32* columns, const u32* weights, int length, const search_constants&, candidates&);
  void (*keep_best)(const search_constants&, search_round, candidates&);
};

}  // namespace
}  // namespace fewbits::detail
