// What both paths do with a span.
#pragma once

#include "path.hpp"

namespace fewbits::detail {
namespace {

/// Moves a span's start on by `count` elements, which are whole bytes.
FEWBITS_NOINLINE inline void advance(span& part, i64 count) {
  part.position += count;
  for (int k = 0; k < 4 && part.bits[k] != 0; ++k) part.at[k] += count * part.bits[k] / 8;
  if (!part.has_gaps) return;
  const i64 ended = count == part.left_in_row ? 1 : (count + part.row_length - part.left_in_row) / part.row_length;
  part.left_in_row += ended * part.row_length - count;
  for (int k = 0; k < 2; ++k) part.at[k] += ended * part.gaps[k];
  if (part.skipped == 0) return;
  part.position += ended * part.skipped;
  part.pass_end = part.position + part.left_in_row;
}

/// Calls `process` until it has done all of a span, or has found a fault.
template <class Processor>
FEWBITS_INLINE faults process_span(const Processor& process, span& part) {
  for (i64 left = part.count;; part.count = left) {
    const faults found = process(part);
    FEWBITS_ASSERT(part.count > 0 && part.count <= left && part.count % max_step == 0);
    left -= part.count;
    if (left == 0 || found != 0) return found;
    advance(part, part.count);
  }
}

/// Without the fault's index, which is not yet known.
FEWBITS_INLINE status status_of(faults found) {
  return found == 0 ? errc::ok : (found & found_non_finite) != 0 ? errc::non_finite : errc::out_of_range;
}

/// Whether `count` elements of `bits` are too many to stay in the cache.
FEWBITS_INLINE bool exceeds_cache(i64 count, int bits) { return count * bits >= 8 * thresholds.cache_bytes; }

/// How many elements of `bits` lie before the next cache line, if that is a multiple of `multiple`, a power of two.
/// Otherwise 0.
FEWBITS_INLINE i64 head_at(const byte* start, int bits, i64 multiple) {
  const auto missing = static_cast<i64>((0 - address_of(start)) % cache_line);
  return missing != 0 && bits >= 8 && (8 * missing & (bits * multiple - 1)) == 0 ? 8 * missing / bits : 0;
}

}  // namespace
}  // namespace fewbits::detail
