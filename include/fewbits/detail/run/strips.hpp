// The order of work for long rows with a scale for each column, which do not fit the qparam cache. Taking a strip of
// columns down several rows lets one load of the cache serve them all. Positions keep their meaning, and so do results.
#pragma once

#include "walk.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 strip_rows = 32;

FEWBITS_NOINLINE inline faults walk_strips(const general_path& path, const pass& over, span_function process) {
  const i64 length = path.strip_row_length;
  return walk_by_rows(path, over, process, length, strip_rows, [&](i64 begin, i64 rows) FEWBITS_HOT {
    for (i64 left = 0; left < length; left += path.strip_width) {
      const i64 width = lesser(path.strip_width, length - left);
      for (i64 row = 0; row < rows; ++row) {
        const i64 position = begin + row * length + left;
        if (const faults found = walk(path, {position, position + width}, process)) return found;
      }
    }
    return faults{};
  });
}

FEWBITS_INLINE status use_strips(general_path& path, i64 row_length, i64 width) {
  path.strip_row_length = row_length;
  path.strip_width = width;
  // The panels of a transposed tensor are strips already.
  if (path.traverse == walk) traverse_by_rows(path, walk_strips, row_length);
  return {};
}

}  // namespace
}  // namespace fewbits::detail
