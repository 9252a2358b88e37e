// The fast path: a call's contiguous rows go to the processor as one span, with no copy. It never works in place, and
// does not look for a fault's index. So when a call fails here its input is intact, and the general path makes it
// again.
#pragma once

#include "../describe/rows.hpp"
#include "spans.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

struct fast_path : contiguous_call, path_settings {
  bool reads_output;  // as `y += a * x` does, so no element may be processed twice
};

/// Whether the fast path can take the call; if so, fills `path`. A call with one tensor passes it twice.
FEWBITS_INLINE bool fits_fast_path(fast_path& path, const operand& first, const operand& last, const options& opts) {
  const bool is_written = last.use != role::input;
  // Built where they stay, since copying a struct that was just written field by field stalls the CPU.
  const rows& in = path.in = rows_of(first.source, /*is_written=*/false);
  path.out = rows_of(last.source, is_written);
  const rows& out = path.out;
  path.count = in.count;
  path.shape = nullptr;
  path.threads = opts.threads;
  path.may_fail = false;
  path.head_multiple = 1;
  path.reads_output = last.use == role::update;
  const i64 row_length = in.length | out.length;
  // A tail is done as a whole step that overlaps the one before, so it needs one row, and an output that is not read.
  const bool allows_tail = row_length == 0 && !path.reads_output;
  return in.count == out.count && in.count >= max_step && (!is_written || are_apart(in, out)) &&
         (allows_tail || (in.count | row_length) % max_step == 0) &&
         (in.length == 0 || out.length == 0 || in.length == out.length) && take_shape(first.source, path) &&
         (!is_written || take_shape(last.source, path)) && check_values(opts).ok();
}

FEWBITS_INLINE void choose_order(fast_path& /*path*/, axis_order /*order*/, const grouping* /*by*/, grid* /*groups*/) {}

FEWBITS_INLINE status use_strips(fast_path& /*path*/, i64 /*row_length*/, i64 /*width*/) { return needs_general_path; }

template <class Processor, class... Arguments>
FEWBITS_INLINE status run_passes(fast_path& path, const Arguments&... arguments) {
  // Calls that gain from threads or from non-temporal stores are too long to notice the general path's checks.
  const bool has_gaps = (path.in.length | path.out.length) != 0;
  if (uses_threads(path.threads, path.count) || (!has_gaps && exceeds_cache(path.count, path.in.bits + path.out.bits)))
    return needs_general_path;
  const pass whole{0, path.count, pass_kind::writing, /*checks_qparams=*/true};
  // This may be inlined into the user's function, where buffers would stay on the stack under the general path.
  constexpr bool has_buffers = sizeof(Processor) > 256;
  if constexpr (has_buffers) {
    return run_pass_out_of_line<Processor>(path, whole, arguments...);
  } else {
    return run_pass<Processor>(path, whole, arguments...);
  }
}

/// Processes a span as a head, a middle and a tail. The head aligns the wider tensor, unless `head_multiple` is 0. The
/// head and the tail are whole steps that overlap the middle.
FEWBITS_NOINLINE inline faults process_with_edges(span_function process, const span& whole, i64 head_multiple) {
  const int wider = whole.bits[0] > whole.bits[1] ? 0 : 1;
  const i64 per_byte = whole.bits[1 - wider] < 8 ? 4 : 1;
  const i64 head =
      head_multiple == 0 ? 0 : head_at(whole.at[wider], whole.bits[wider], greater(head_multiple, per_byte));
  const i64 count = whole.count;
  const i64 tail = (count - head) % max_step;
  const pass edges[] = {
      {0, head == 0 ? 0 : max_step}, {head, count - tail}, {count - (tail == 0 ? 0 : max_step), count}};
  faults found = 0;
  FEWBITS_NO_UNROLL
  for (const pass& each : edges) {
    if (each.begin == each.end) continue;
    span part = whole;
    if (each.begin != 0) advance(part, each.begin);
    part.count = each.end - each.begin;
    found |= process_span(process, part);
  }
  return found;
}

template <class Processor>
FEWBITS_INLINE status for_each_span(const fast_path& path, const pass& /*over*/, const Processor& process) {
  span part;
  start_span(part, path.in.start, path.out.start, path.count);
  part.bits[0] = static_cast<byte>(path.in.bits);
  part.bits[1] = static_cast<byte>(path.out.bits);
  part.position = 0;
  part.pass_end = path.count;
  const i64 row_length = path.in.length | path.out.length;
  if (row_length != 0) {
    part.has_gaps = true;
    part.left_in_row = part.row_length = row_length;
    part.gaps[0] = path.in.gap;
    part.gaps[1] = path.out.gap;
    part.skipped = 0;
  }
  if (FEWBITS_RARELY(path.count % max_step != 0 || path.count >= thresholds.aligned_pass)) {
    const bool may_align = path.count >= thresholds.aligned_pass && row_length == 0 && !path.reads_output;
    return status_of(process_with_edges(process, part, may_align ? path.head_multiple : 0));
  }
  return status_of(process_span(process, part));
}

}  // namespace
}  // namespace fewbits::detail
