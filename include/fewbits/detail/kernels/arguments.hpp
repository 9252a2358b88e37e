// The plain data that passes between the walk, which knows no instruction set, and the kernels, which know no shapes.
#pragma once

#include <utility>

#include "../element/format.hpp"
#include "../platform/basics.hpp"

namespace fewbits::detail {
namespace {

/// Kernels take whole multiples of this many elements: one tile of the widest layer.
constexpr i64 granule = 64;
constexpr i64 widest_lanes = granule / 4;

/// What a kernel found in its data, as a set of bits.
using faults = unsigned;
constexpr faults found_overflow = 1;
constexpr faults found_non_finite = 2;

/// How a kernel should treat tensors that are too large for the cache.
struct traffic {
  bool streams;      // the output is aligned to a cache line, and written past the caches
  bool interleaves;  // the elements may be taken in any order
};

/// Memory serves two streams faster than one, if they are pages apart but not a power of two. This is the length of
/// each, in whole granules, or 0.
FEWBITS_INLINE constexpr i64 stream_length(i64 count) {
  return count < 8192 ? 0 : align_down((count >> 1) - 1300, granule);
}

/// Contiguous elements for an element-wise kernel.
struct run {
  const byte* in;
  byte* out;
  i64 count;
  const u16* draws;  // null for nearest rounding
  traffic memory;
};

struct conversion {
  bool saturates;
  bool reports_overflow;
  bool reports_non_finite;
};

/// How the elements of a run share the entries of a parameter table.
enum class spread {
  uniform,  // one entry
  each,     // an entry for each element
  aligned,  // groups of whole vectors
  ragged,   // groups of `shortest_ragged_group` elements or more
};

/// With shorter groups, one vector of entries would not cover a tile.
constexpr i64 shortest_ragged_group = 5;

/// Element `i` uses entry `(position + i * step) >> 32`.
struct param_run {
  const u32* factors;
  const u32* zeros;
  u64 position;
  u64 step;
};

/// Adding 1.5 * 2^23 rounds an fp32 number to an integer, which then lies in the low bits of the sum.
constexpr u32 integer_magic = 0x4B400000;

/// Tables for quantizing to these codes hold the zero point less `integer_magic`, which saves an operation.
template <class Code>
constexpr bool is_small_integer = format<Code>::is_integer&& format<Code>::bits <= 16;

struct code_rule {
  i32 qmin;
  i32 qmax;
  bool divides;
  bool reports_non_finite;
};

// Parts of the quantize kernel that are compiled only for calls whose options may need them.
namespace feature {
constexpr unsigned draws = 1;
constexpr unsigned division = 2;
constexpr unsigned clamping = 4;
constexpr unsigned reporting = 8;
}  // namespace feature

/// How stored scales become table entries.
struct scale_rule {
  u32 least;          // the smallest valid magnitude
  u32 outer;          // multiplies every scale
  u32 outer_inverse;  // or, for reciprocals, is divided by it
  bool inverts;
};

struct zero_point_rule {
  i32 lowest;
  i32 highest;
  u32 bias;  // subtracted from each entry
};

/// Running extremes as fp32 patterns: the unsigned maximum from -0, and the signed maximum from +0. In that order
/// NaN and infinity win, so finding them costs nothing extra.
struct extremes {
  u32* lows;
  u32* highs;
};

/// Everything that the recipes need. Floats are fp32 patterns.
struct choice {
  i32 qmin;
  i32 qmax;
  i32 middle;        // the symmetric zero point
  u32 divisor;       // the codes' span, half of it if symmetric, or a float code's largest value
  u32 code_reach;    // for float codes, one gap past the largest value; otherwise 0
  u32 least_scale;   // the larger of min_scale and 2^-126
  u32 empty_scale;   // for an all-zero range
  u32 tensor_scale;  // NVFP4's
  u32 stored_unit;   // the last place of the type that stores scales: 1 for fp32 and fp64
  u32 stored_largest;
  bool stores_f16;
  bool is_symmetric;
  bool rounds_up;  // MX's rule
};

/// Chosen parameters. `exact_scales` is written only by the recipe that works in fp64.
struct chosen_params {
  u32* scales;
  u32* zeros;
  u64* exact_scales;
};

using conversion_kernel = faults(const run&, conversion);
using coding_kernel = faults(const run&, const param_run&, code_rule);
using measure_kernel = void(const byte* in, i64 groups, i64 length, extremes out);
using recipe_kernel = i64(extremes, i64 count, const choice&, chosen_params);
using transpose_kernel = void(const byte* from, i64 from_pitch, byte* to, i64 to_pitch, i64 rows, i64 columns,
                              i64 size);

/// Element `i` adds to slot `i % error_slots`, which fixes the order of the sums on every instruction set.
constexpr i64 error_slots = widest_lanes;

/// fp64 patterns.
struct error_sums {
  u64 noise[error_slots];
  u64 signal[error_slots];
  u64 largest[error_slots];
  u64 left_out;
  u64 clipped;
};

/// Memory that is read once the draws are made. Philox reads none itself, so it can fetch this meanwhile.
struct lookahead {
  u64 address;
  u64 bytes_per_block;
};

/// The parts of Philox's input that consecutive blocks share.
struct philox_input {
  u32 keys[10][2];
  u32 block_high;
  u32 stream_low;
  u32 stream_high;
  int rounds;
  lookahead ahead;
};

constexpr u32 philox_multipliers[2] = {0xD2511F53, 0xCD9E8D57};

/// Blocks with consecutive counters.
struct block_run {
  u32 first;
  u32 count;
};

/// The most blocks in one call of the Philox kernel, and how many more it may write.
constexpr i64 max_blocks = 272;
constexpr i64 spare_blocks = 32;

enum class distribution_kind { uniform, normal, truncated_normal };

/// A distribution, as fp32 patterns: `location + spread * z`, kept in [`lowest`, `highest`] unless it is normal.
struct distribution {
  distribution_kind kind;
  u32 location;
  u32 spread;
  u32 lowest;
  u32 highest;
  u32 mass_below;  // the standard normal's mass below, between and above the cuts
  u32 mass;
  u32 mass_above;
};

/// One step's constants, as fp32 patterns.
struct adam_constants {
  u32 learning_rate;
  u32 decay;  // times the learning rate if `is_decoupled`
  u32 weight1;
  u32 weight2;
  u32 correction1;
  u32 root_correction2;
  u32 epsilon;
  bool is_decoupled;
};

struct adam_run {
  const byte* gradients;
  byte* states[3];  // parameters, first moments, second moments
  const u16* draws[3];
  i64 count;
};

}  // namespace
}  // namespace fewbits::detail
