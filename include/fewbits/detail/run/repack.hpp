// Runs a change of the order in which codes are packed.
#pragma once

#include "passes.hpp"

namespace fewbits::detail {
namespace {

/// The kernel moves units of `unit_bits`, which are bytes or ggml's blocks, so those become the call's elements.
inline status run_repack(general_path& path, conversion_kernel* kernel, int unit_bits, packing to) {
  if (path.count == 0) return {};
  const i64 bits = path.count * path.layouts[0].bits;
  path.count = divide_up(bits, unit_bits);
  for (int k = 0; k < 2; ++k)
    make_dense(path.layouts[k], byte_at(path.layouts[k], path.layouts[k].first), 0, unit_bits, path.count);
  FEWBITS_TRY(run_spans(path, [&](span& part) { return kernel(part, {}); }));
  const i64 used = bits % 8;  // of the last byte
  const unsigned padding = to == packing::low_first ? 0xFFU << used : 0xFFU >> used;
  if (used != 0) replace_bits(*byte_at(path.layouts[1], path.count - 1), padding, 0);
  return {};
}

}  // namespace
}  // namespace fewbits::detail
