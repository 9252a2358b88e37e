// What an operation gives to either route.
#pragma once

#include "../../status.hpp"
#include "../kernels/arguments.hpp"

namespace fewbits::detail {
namespace {

/// What an operation does to a run. It may do only whole tiles at the front, and then lowers `count` to those.
using span_function = function_ref<faults, span&>;

enum class pass_kind {
  writing,
  dry,      // writes nothing
  copying,  // reads each run whole before writing it
};

/// One thread's trip over a range of positions.
struct pass {
  i64 begin;
  i64 end;
  pass_kind kind = pass_kind::writing;
  bool checks_parameters = false;  // the call's first pass does, before it writes
};

/// Makes one pass. It keeps what a thread needs for itself, such as tables and draws, and gives `for_each_span` a
/// stage.
using pass_function = function_ref<status, const pass&>;

/// Moves a run's start on by `count` elements, which are whole bytes.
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

/// Gives a stage all of a run, and stops at the first fault.
template <class Stage>
FEWBITS_INLINE faults process_span(const Stage& process, span& part) {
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

FEWBITS_INLINE bool exceeds_cache(i64 count, int bits) { return count * bits >= 8 * thresholds.cache_bytes; }

/// How many elements of `bits` lie before the next cache line, if that is a multiple of `head_multiple`, a power of
/// two.
FEWBITS_INLINE i64 head_at(const byte* start, int bits, i64 head_multiple) {
  const auto missing = static_cast<i64>((0 - address_of(start)) % cache_line);
  return missing != 0 && bits >= 8 && (8 * missing & (bits * head_multiple - 1)) == 0 ? 8 * missing / bits : 0;
}

}  // namespace
}  // namespace fewbits::detail
