// Runs the swizzling of scales, a band of 128 rows at a time. Its edges, and strided rows, go through a padded copy.
#pragma once

#include "../describe/swizzle.hpp"
#include "general_path.hpp"
#include "threads.hpp"
#include "transfer.hpp"

namespace fewbits::detail {
namespace {

/// Moves `count` tiles of 128 x 4 scales to or from rows that lie `pitch` apart.
using swizzle_kernel = void(byte* rows, i64 pitch, byte* tiles, i64 count);

template <bool ToTiles>
void run_swizzle(const general_path& path, const scale_stack& stack, swizzle_kernel* kernel) {
  const layout& scales = path.layouts[0];
  const i64 bands = divide_up(stack.rows, 128), across = divide_up(stack.columns, 4);
  const auto move_bands = [&](i64 begin, i64 end) {
    constexpr i64 width = 4 * max_lanes;
    byte copy[128 * width];
    for (i64 band = begin; band < end; ++band) {
      const i64 rows = lesser<i64>(128, stack.rows - band % bands * 128);
      for (i64 column = 0; column < stack.columns; column += width) {
        const i64 position = (band / bands * stack.rows + band % bands * 128) * stack.columns + column;
        const i64 length = lesser(width, stack.columns - column);
        byte* const own = byte_at(stack.tiles, stack.tiles.first + 512 * (band * across + column / 4));
        if (is_dense(scales) && rows == 128 && length == width) {
          kernel(byte_at(scales, scales.first + position), stack.columns, own, max_lanes);
          continue;
        }
        clear_bytes(copy, sizeof copy);
        for (i64 r = 0; ToTiles && r < rows; ++r)
          gather(scales, position + r * stack.columns, length, copy + r * width, 1);
        kernel(copy, width, own, divide_up(length, 4));
        for (i64 r = 0; !ToTiles && r < rows; ++r)
          scatter(scales, position + r * stack.columns, length, copy + r * width);
      }
    }
    return no_fault;
  };
  const i64 count = stack.matrices * bands;
  run_tasks(path.threads, path.count, 0, count, divide_up(count, max_tasks), move_bands);
}

}  // namespace
}  // namespace fewbits::detail
