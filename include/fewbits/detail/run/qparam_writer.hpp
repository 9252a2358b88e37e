// Turns chosen scales and zero points, which are 32-bit words, into the elements of a scheme's arrays.
#pragma once

#include "../element/convert.hpp"
#include "../kernels/arguments.hpp"

namespace fewbits::detail {
namespace {

struct qparam_writer {
  conversion_kernel* store_scales;  // null if the array takes the words as they are
  conversion_kernel* store_zero_points;
  const element_type* per_tensor_scale_type;  // null for other schemes; it is known only at run time
  bool has_fp64_scales;                       // from ExecuTorch's recipe, which works in fp64
  bool has_zero_points;
};

/// Converts words, which have room for a whole step, to the type that stores them. Returns where the result is.
FEWBITS_INLINE const void* converted(conversion_kernel* kernel, u32* words, i64 count, void* buffer) {
  if (kernel == nullptr) return words;
  span all;
  start_span(all, words, buffer, align_up(count, max_step));
  clear_bytes(words + count, 4 * (all.count - count));
  kernel(all, {});
  return buffer;
}

/// Calls `write(0, elements)` for the scales of `count` groups, and `write(1, elements)` for their zero points.
template <class Write>
FEWBITS_INLINE void store_qparams(const qparam_writer& writer, const parameters& chosen, i64 count, Write write) {
  u64* const buffer = chosen.exact_scales;
  const bool is_per_tensor = writer.per_tensor_scale_type != nullptr;
  if (is_per_tensor && !writer.has_fp64_scales)
    *buffer = from_fp64(to_fp64(*chosen.scales, type_of<float>), *writer.per_tensor_scale_type);
  write(0, is_per_tensor || writer.has_fp64_scales ? buffer
                                                   : converted(writer.store_scales, chosen.scales, count, buffer));
  if (!writer.has_zero_points) return;
  if (is_per_tensor) *buffer = static_cast<u64>(i64{static_cast<i32>(*chosen.zero_points)});
  write(1, is_per_tensor ? buffer : converted(writer.store_zero_points, chosen.zero_points, count, buffer));
}

}  // namespace
}  // namespace fewbits::detail
