// Checks the scales of 8-bit moments against a call's tensors, and that a shard holds whole blocks.
#pragma once

#include "../../moments.hpp"
#include "groups.hpp"
#include "randomness.hpp"

namespace fewbits::detail {
namespace {

struct checked_moments {
  i64 row_length;
  layout scales;
};

/// Whether scales of the right number are flat, or have a block's three last, after a regrouping of the grid of blocks.
inline bool suits_blocks(const tensor& scales, const dims& shape) {
  if (scales.shape == nullptr || scales.shape->size() < 2) return true;
  dims blocks = *scales.shape;
  if (blocks[blocks.size() - 1] != scales_per_block) return false;
  blocks[blocks.size() - 1] = 1;
  return is_shaped_as_grid(blocks, describe_grouping(by_block{static_cast<i64>(shape.size()) - 1, moment_block}),
                           shape);
}

/// Whether the blocks of a call with rows of `row_length` are also blocks of the global tensor. The box is checked.
inline bool holds_whole_blocks(const within& box, i64 count, i64 row_length) {
  if (box.global_shape.size() == 0) return true;
  const std::size_t last = box.global_shape.size() - 1;
  const i64 width = box.has_shape ? box.shape[last] : last == 0 ? count : row_length;
  if (box.offsets[last] % moment_block != 0) return false;
  if (width % moment_block == 0 && row_length % moment_block == 0) return true;
  return width == row_length && box.offsets[last] + width == box.global_shape[last];
}

FEWBITS_NOINLINE inline status check_moments(const tensor& scales, bool is_written, const checked_call& call,
                                             const options& opts, checked_moments& result) {
  const dims shape = shape_of(call);
  result.row_length = shape.size() == 0 ? 1 : shape[shape.size() - 1];
  FEWBITS_TRY(check_tensor(scales, is_written, result.scales));
  if (static_cast<u64>(result.scales.count) != moment_scale_count(shape)) return errc::moment_scale_shape;
  if (call.count == 0) return {};
  if (!suits_blocks(scales, shape)) return errc::moment_scale_shape;
  FEWBITS_TRY(check_apart(call, result.scales, is_written));
  if (opts.box == nullptr) return {};
  layout places;
  FEWBITS_TRY(check_box(*opts.box, call, places));
  return holds_whole_blocks(*opts.box, call.count, result.row_length) ? errc::ok : errc::box_cuts_block;
}

}  // namespace
}  // namespace fewbits::detail
