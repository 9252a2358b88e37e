// The direct route: a plain call's rows go to the stage as one run, where they lie. It leaves the input intact and
// finds no fault's index, so a call that fails here is made again by the general route.
#pragma once

#include "../describe/groups.hpp"
#include "../describe/rows.hpp"
#include "stage.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

struct direct : plain_call {
  executor threads;
  bool may_fail;
  bool is_updated;
  i64 quantum;  // as for a job
};

/// Whether the call is plain, and has whole tiles or one to overlap; if so, fills `work`.
FEWBITS_INLINE bool admit(direct& work, const operand& first, const operand& last, const options& list) {
  const bool is_written = last.use != role::input;
  const rows in = rows_of(first.source, false);
  const rows out = is_written ? rows_of(last.source, true) : in;
  work = {{{in.count, nullptr}, in, out}, list.threads, false, last.use == role::update, 1};
  const i64 length = in.length | out.length;
  const bool has_tails = length == 0 && !work.is_updated;
  return in.count == out.count && in.count >= max_tile && (!is_written || are_apart(in, out)) &&
         (has_tails || (in.count | length) % max_tile == 0) &&
         (in.length == 0 || out.length == 0 || in.length == out.length) && take_shape(first.source, work) &&
         (!is_written || take_shape(last.source, work)) && check_values(list).ok();
}

/// Aligns the wider tensor if there is a `quantum`. A head or a tail is a whole tile that overlaps its neighbour.
FEWBITS_NOINLINE inline faults feed_with_edges(stage process, const run& whole, i64 quantum) {
  const int wider = whole.bits[0] > whole.bits[1] ? 0 : 1;
  const i64 per_byte = whole.bits[1 - wider] < 8 ? 4 : 1;
  const i64 head = quantum == 0 ? 0 : head_at(whole.at[wider], whole.bits[wider], greater(quantum, per_byte));
  const i64 count = whole.count;
  const i64 tail = (count - head) % max_tile;
  const pass edges[] = {
      {0, head == 0 ? 0 : max_tile}, {head, count - tail}, {count - (tail == 0 ? 0 : max_tile), count}};
  faults found = 0;
  FEWBITS_NO_UNROLL
  for (const pass& each : edges) {
    if (each.begin == each.end) continue;
    run part = whole;
    if (each.begin != 0) advance(part, each.begin);
    part.count = each.end - each.begin;
    found |= feed(process, part);
  }
  return found;
}

/// The direct route has one pass.
template <class Stage>
FEWBITS_INLINE status cover(const direct& work, const pass& /*whole*/, const Stage& process) {
  run part;
  start_run(part, work.in.start, work.out.start, work.count);
  part.bits[0] = static_cast<byte>(work.in.bits);
  part.bits[1] = static_cast<byte>(work.out.bits);
  part.position = 0;
  part.horizon = work.count;
  const i64 length = work.in.length | work.out.length;
  if (length != 0) {
    part.has_gaps = true;
    part.left_in_row = part.row_length = length;
    part.gaps[0] = work.in.gap;
    part.gaps[1] = work.out.gap;
    part.skipped = 0;
  }
  if (FEWBITS_RARELY(work.count % max_tile != 0 || work.count >= least.aligned_pass)) {
    const bool may_align = work.count >= least.aligned_pass && length == 0 && !work.is_updated;
    // A copy, so that the stage itself can stay in registers.
    return status_of(feed_with_edges(Stage(process), part, may_align ? work.quantum : 0));
  }
  return status_of(feed(process, part));
}

/// A worker that `IsLight` keeps nothing large on the stack, which the general route would then have to share.
template <bool IsLight = false, class Worker>
FEWBITS_INLINE status execute(const direct& work, const Worker& body) {
  // Calls that gain from threads or from bypassing the cache are long enough not to notice the general route.
  const bool has_gaps = (work.in.length | work.out.length) != 0;
  if (uses_threads(work.threads, work.count) || (!has_gaps && is_uncached(work.count, work.in.bits + work.out.bits)))
    return declined;
  const std::conditional_t<IsLight, const Worker&, worker> call = body;
  return call(pass{0, work.count, pass_kind::writing, true});
}

FEWBITS_INLINE void arrange(direct& /*work*/, bool /*may_permute*/, const grouping* = nullptr, grid* = nullptr) {}

}  // namespace
}  // namespace fewbits::detail
