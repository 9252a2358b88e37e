// What passes between run/moments.hpp and the kernels of 8-bit moments.
#pragma once

#include "../element/moments.hpp"
#include "arguments.hpp"

namespace fewbits::detail {
namespace {

constexpr int max_batch_blocks = 16;
constexpr i64 max_batch_length = 2048;

/// Consecutive blocks. Block `k` has the elements from `starts[k]` to `starts[k + 1]`.
struct moment_batch {
  /// Unless every block is whole steps, kernels read and write up to a step past the last element and the last code.
  static constexpr i64 room = max_batch_length + max_step;

  alignas(cache_line) u32 first[room];  // fp32
  u32 second[room];
  u16 dithers[room];
  byte* first_codes;
  byte* second_codes;
  byte* scales;
  int blocks;
  int starts[max_batch_blocks + 1];
  block_levels levels[max_batch_blocks];  // for decoding
  bool decodes_by_steps;                  // as Adam goes, and not all beforehand
  byte block_of_step[(max_batch_length + moment_block) / max_step];

  [[nodiscard]] FEWBITS_INLINE i64 count() const { return starts[blocks]; }
  [[nodiscard]] FEWBITS_INLINE byte* scales_of(i64 block) const { return scales + 4 * scales_per_block * block; }
};

using moment_decoder = void(moment_batch&, i64 count);
using moment_encoder = void(moment_batch&, bool from_step);
using quantized_adam_kernel = void(const span&, const adam_constants&, moment_batch&, i64 start);

}  // namespace
}  // namespace fewbits::detail
