// Lets a kernel for 32-bit elements serve tensors of other types, through buffers in the first cache. With them the
// kernels of runtime.hpp grow with the sum of the types, and not with their product.
#pragma once

#include "job.hpp"

namespace fewbits::detail {
namespace {

/// The words of all of a stage's buffers.
constexpr i64 bridge_words = 1024;

/// Converts `count` elements, which are whole tiles.
FEWBITS_NOINLINE inline faults cross(conversion_kernel* kernel, const void* from, void* to, i64 count,
                                     conversion rule = {}, const run_draws* draws = nullptr, bool bypasses = false) {
  run part;
  start_run(part, from, to, count);
  if (draws != nullptr) part.draws[0] = *draws;
  part.bypasses_cache = bypasses;
  return kernel(part, rule);
}

/// Shortens a run to at most `capacity` elements that follow each other in memory, and returns a copy to work on.
FEWBITS_INLINE run take_front(run& part, i64 capacity) {
  part.count = lesser(part.count, part.has_gaps ? lesser(part.left_in_row, capacity) : capacity);
  run front = part;
  front.has_gaps = front.reads_halves = front.is_uncached = false;
  return front;
}

FEWBITS_NOINLINE inline faults process_bridged(const job& work, stage process, run& part) {
  alignas(cache_line) u32 words[bridge_words];
  const int last = work.operand_count - 1;
  const i64 capacity = align_down(bridge_words / work.bridges->used, max_tile);
  const bridge* const bridges = work.bridges->of;
  run inner = take_front(part, capacity);
  for (int k = 0, used = 0; k <= last; ++k) {
    if (!bridges[k].is_used()) continue;
    inner.at[k] = bytes_of(words + used++ * capacity);
    inner.bits[k] = 32;
    if (k == last) inner.bypasses_cache = false;
    if (bridges[k].load == nullptr) continue;
    cross(bridges[k].load, part.at[k], inner.at[k], part.count);
    // Memory would otherwise be idle while the other kernels work on the buffers.
    const i64 bytes = part.count * part.bits[k] / 8;
    if (part.is_uncached) work.bridges->fetch(address_of(part.at[k]) + 2 * static_cast<u64>(bytes), bytes);
  }
  const faults found = process(inner);
  part.count = inner.count;
  for (int k = 1; k <= last; ++k) {
    if (bridges[k].store == nullptr) continue;
    cross(bridges[k].store, inner.at[k], part.at[k], part.count, bridges[k].rule, &inner.draws[k - 1],
          part.bypasses_cache);
  }
  return found;
}

inline faults traverse_bridged(const job& work, const pass& over, stage process) {
  return work.traverse(work, over, [&](run& part) { return process_bridged(work, process, part); });
}

}  // namespace
}  // namespace fewbits::detail
