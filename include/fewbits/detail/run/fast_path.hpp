// The direct route: a plain call's rows go to the stage as one run, where they lie. It leaves the input intact and
// finds no fault's index, so a call that fails here is made again by the general route.
#pragma once

#include "../describe/groups.hpp"
#include "../describe/rows.hpp"
#include "path.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

struct fast_path : contiguous_call {
  executor threads;
  bool may_fail;
  bool is_updated;
  i64 head_multiple;  // as for a job
};

/// Whether the call is plain, and has whole tiles or one to overlap; if so, fills `path`.
FEWBITS_INLINE bool fits_fast_path(fast_path& path, const operand& first, const operand& last, const options& opts) {
  const bool is_written = last.use != role::input;
  const rows in = rows_of(first.source, false);
  const rows out = is_written ? rows_of(last.source, true) : in;
  path = {{{in.count, nullptr}, in, out}, opts.threads, false, last.use == role::update, 1};
  const i64 length = in.length | out.length;
  const bool has_tails = length == 0 && !path.is_updated;
  return in.count == out.count && in.count >= max_step && (!is_written || are_apart(in, out)) &&
         (has_tails || (in.count | length) % max_step == 0) &&
         (in.length == 0 || out.length == 0 || in.length == out.length) && take_shape(first.source, path) &&
         (!is_written || take_shape(last.source, path)) && check_values(opts).ok();
}

/// Aligns the wider tensor if there is a `head_multiple`. A head or a tail is a whole tile that overlaps its neighbour.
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

/// The direct route has one pass.
template <class Stage>
FEWBITS_INLINE status for_each_span(const fast_path& path, const pass& /*whole*/, const Stage& process) {
  span part;
  start_span(part, path.in.start, path.out.start, path.count);
  part.bits[0] = static_cast<byte>(path.in.bits);
  part.bits[1] = static_cast<byte>(path.out.bits);
  part.position = 0;
  part.pass_end = path.count;
  const i64 length = path.in.length | path.out.length;
  if (length != 0) {
    part.has_gaps = true;
    part.left_in_row = part.row_length = length;
    part.gaps[0] = path.in.gap;
    part.gaps[1] = path.out.gap;
    part.skipped = 0;
  }
  if (FEWBITS_RARELY(path.count % max_step != 0 || path.count >= thresholds.aligned_pass)) {
    const bool may_align = path.count >= thresholds.aligned_pass && length == 0 && !path.is_updated;
    // A copy, so that the stage itself can stay in registers.
    return status_of(process_with_edges(Stage(process), part, may_align ? path.head_multiple : 0));
  }
  return status_of(process_span(process, part));
}

/// A worker that `IsLight` keeps nothing large on the stack, which the general route would then have to share.
template <bool IsLight = false, class Worker>
FEWBITS_INLINE status execute(const fast_path& path, const Worker& body) {
  // Calls that gain from threads or from bypassing the cache are long enough not to notice the general route.
  const bool has_gaps = (path.in.length | path.out.length) != 0;
  if (uses_threads(path.threads, path.count) || (!has_gaps && exceeds_cache(path.count, path.in.bits + path.out.bits)))
    return needs_general_path;
  const std::conditional_t<IsLight, const Worker&, pass_function> call = body;
  return call(pass{0, path.count, pass_kind::writing, true});
}

FEWBITS_INLINE void choose_order(fast_path& /*path*/, bool /*may_permute*/, const grouping* = nullptr,
                                 grid* = nullptr) {}

}  // namespace
}  // namespace fewbits::detail
