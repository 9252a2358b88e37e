// Turns chosen lanes into the elements of a scheme's arrays.
#pragma once

#include "../element/convert.hpp"
#include "../kernels/arguments.hpp"

namespace fewbits::detail {
namespace {

struct storing {
  conversion_kernel* scales;  // null if the array takes them as they are
  conversion_kernel* zero_points;
  const element_type* single_scale_type;  // of a per_tensor scheme, which is known only at run time
  bool has_exact_scales;
  bool has_zero_points;
};

/// Converts lanes, which have room for a whole tile, to the type that stores them.
FEWBITS_INLINE const void* converted(conversion_kernel* kernel, u32* lanes, i64 count, void* buffer) {
  if (kernel == nullptr) return lanes;
  span all;
  start_span(all, lanes, buffer, align_up(count, max_step));
  clear_bytes(lanes + count, 4 * (all.count - count));
  kernel(all, {});
  return buffer;
}

/// Calls `write(0, elements)` for the scales of `count` groups, and `write(1, elements)` for their zero points.
template <class Write>
FEWBITS_INLINE void store_parameters(const storing& how, const parameters& chosen, i64 count, Write write) {
  u64* const buffer = chosen.exact_scales;
  const bool is_single = how.single_scale_type != nullptr;
  if (is_single && !how.has_exact_scales)
    *buffer = from_fp64(to_fp64(*chosen.scales, type_of<float>), *how.single_scale_type);
  write(0, is_single || how.has_exact_scales ? buffer : converted(how.scales, chosen.scales, count, buffer));
  if (!how.has_zero_points) return;
  if (is_single) *buffer = static_cast<u64>(i64{static_cast<i32>(*chosen.zero_points)});
  write(1, is_single ? buffer : converted(how.zero_points, chosen.zero_points, count, buffer));
}

}  // namespace
}  // namespace fewbits::detail
