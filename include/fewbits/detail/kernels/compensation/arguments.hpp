// The plain data that passes between run/sweep.hpp and the kernels of error-compensated rounding.
//
// A *slab* is 64 rows of the weights, stored transposed: a column has one word for each row, and each row has a lane.
// So no sum crosses lanes, and every target adds in the same order. A *tile* is 64 x 64 elements of the factor.
#pragma once

#include "../search/arguments.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 slab_rows = max_step;
constexpr i64 tile_length = 64;
constexpr i64 tile_words = tile_length * tile_length;

/// The qparams of one group in each row of a slab.
struct column_qparams {
  const u32* factors;  // for quantizing
  const u32* scales;   // for dequantizing
  const u32* zeros;    // as for quantizing, or else a code book
};

/// Rounds the first `rows` of a column of `corrected` values. Each weight's error, its dequantized value less itself,
/// goes to `errors`, and its code then takes its place.
using column_rounder = void(const u32* corrected, const column_qparams&, const code_rule&, i64 rows, u32* weights,
                            u32* errors);

/// A slab while it is swept.
struct slab {
  i64 rows;
  u32* weights;  // by column; they become the codes
  u32* sums;     // by step; they become the corrected values
  u32* errors;   // of the steps of one tile
  u32* factors;  // these three are by group
  u32* scales;
  u32* zeros;
  const u32* book;  // or null
  i64 group_length;
  const i32* order;
  column_rounder* round;
  code_rule rule;
};

/// 64 runs of 64 words that lie `pitch` bytes apart, to be prefetched.
struct next_tile {
  u64 address;
  u64 pitch;
};

struct sweep_kernels {
  /// Copies a tile whose rows are contiguous, and lie `pitch` bytes apart.
  void (*copy_tile)(const byte* from, i64 pitch, u32* tile);
  /// Takes `count` steps from `first` under their tile of the diagonal. Returns whether every corrected value and
  /// every error is finite. Where one is not, neither is what it leaves in `sums`.
  bool (*take_steps)(const slab&, const u32* tile, i64 first, i64 count);
  /// Adds the products of those steps' errors and a tile to the sums of the steps from `first`.
  void (*add_tile)(const slab&, const u32* tile, i64 first, next_tile);
};

}  // namespace
}  // namespace fewbits::detail
