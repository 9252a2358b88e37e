// Staging casts let a kernel for 32-bit elements serve tensors of other types: each is converted to or from a buffer in
// L1. So the kernels of runtime.hpp grow with the sum of the numbers of types, and not with their product.
#pragma once

#include "general_path.hpp"

namespace fewbits::detail {
namespace {

/// The 32-bit words of all the buffers together.
constexpr i64 staging_words = 1024;

/// Converts `count` elements, which are whole steps.
FEWBITS_NOINLINE inline faults cast_elements(conversion_kernel* kernel, const void* from, void* to, i64 count,
                                             conversion rule = {}, const span_draws* draws = nullptr,
                                             bool non_temporal = false) {
  span part;
  start_span(part, from, to, count);
  if (draws != nullptr) part.draws[0] = *draws;
  part.stores_non_temporal = non_temporal;
  return kernel(part, rule);
}

/// Shortens a span to at most `capacity` elements that follow each other in memory, and returns a copy to work on.
FEWBITS_INLINE span take_front(span& part, i64 capacity) {
  part.count = lesser(part.count, part.has_gaps ? lesser(part.left_in_row, capacity) : capacity);
  span front = part;
  front.has_gaps = front.reads_two_streams = front.exceeds_cache = false;
  return front;
}

/// Loads the front of a span into buffers, lets `process` work on those, and stores them with the draws that it left.
FEWBITS_NOINLINE inline faults process_staged(const general_path& path, span_function process, span& part) {
  alignas(cache_line) u32 words[staging_words];
  const int last = path.operand_count - 1;
  const i64 capacity = align_down(staging_words / path.staging->used, max_step);
  const staging_cast* const casts = path.staging->of_tensor;
  span inner = take_front(part, capacity);
  for (int k = 0, used = 0; k <= last; ++k) {
    if (!casts[k].is_used()) continue;
    inner.at[k] = bytes_of(words + used++ * capacity);
    inner.bits[k] = 32;
    if (k == last) inner.stores_non_temporal = false;
    if (casts[k].load == nullptr) continue;
    cast_elements(casts[k].load, part.at[k], inner.at[k], part.count);
    // Memory would otherwise be idle while the other kernels work on the buffers.
    const i64 bytes = part.count * part.bits[k] / 8;
    if (part.exceeds_cache) path.staging->prefetch(address_of(part.at[k]) + 2 * static_cast<u64>(bytes), bytes);
  }
  const faults found = process(inner);
  part.count = inner.count;
  for (int k = 1; k <= last; ++k) {
    if (casts[k].store == nullptr) continue;
    cast_elements(casts[k].store, inner.at[k], part.at[k], part.count, casts[k].rule, &inner.draws[k - 1],
                  part.stores_non_temporal);
  }
  return found;
}

inline faults traverse_staged(const general_path& path, const pass& over, span_function process) {
  return path.traverse(path, over, [&](span& part) { return process_staged(path, process, part); });
}

}  // namespace
}  // namespace fewbits::detail
