// Plans `swizzle_scales` and `unswizzle_scales`.
#pragma once

#include "../describe/swizzle.hpp"
#include "../kernels/swizzle.hpp"
#include "../run/swizzle.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

template <bool ToTiles>
status plan_swizzle(general_path& path, const options& opts, const tensor& tiles) {
  scale_stack stack;
  FEWBITS_TRY(check_swizzle(tiles, path, stack));
  if (path.count != 0) run_swizzle<ToTiles>(path, stack, FEWBITS_KERNEL(opts.target, swizzle<ToTiles>));
  return {};
}

}  // namespace
}  // namespace fewbits::detail
