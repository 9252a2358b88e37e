// Makes the passes of a whole job: on threads, in place, and to the first fault.
#pragma once

#include "faults.hpp"
#include "threads.hpp"
#include "walk.hpp"

namespace fewbits::detail {
namespace {

/// Whether the pass found no fault.
FEWBITS_NOINLINE inline bool pass_on_threads(const job& work, worker body, const pass& over) {
  const auto run_task = [&](i64 begin, i64 end) {
    const bool is_ok = body({begin, end, over.kind}).ok();
    if (work.bypasses_cache) finish_bypassing();
    return is_ok ? no_fault : 0;
  };
  const i64 count = over.end - over.begin;
  return run_tasks(work.threads, count, over.begin, over.end, task_length(count, work.task_unit), run_task) == no_fault;
}

/// Each round writes only over input that earlier rounds have used, so a round may run in any order.
FEWBITS_COLD inline void run_in_place(const job& work, worker body) {
  const layout& in = work.layouts[0];
  const layout& out = work.layouts[1];
  if (out.bits > in.bits) {
    for (i64 begin = 0, end = work.count; end > 0; end = begin) {
      begin = end <= max_tile ? 0 : align_up(divide_up(end, out.bits / in.bits), max_tile);
      pass_on_threads(work, body, {begin, end, begin == 0 ? pass_kind::copying : pass_kind::writing});
    }
    return;
  }
  i64 done = !is_dense(in) ? work.count : out.bits < in.bits ? lesser(work.count, least.threaded_call) : 0;
  static_cast<void>(body({0, done}));
  for (i64 end = 0; done < work.count; done = end) {
    end = out.bits < in.bits ? lesser(work.count, done * (in.bits / out.bits)) : work.count;
    pass_on_threads(work, body, {done, end});
  }
}

FEWBITS_COLD inline status find_fault(const job& work, worker body) {
  const auto fault_in = [&](i64 begin, i64 end) { return body({begin, end, pass_kind::dry}).code; };
  const i64 index = first_fault(work.count, [&](i64 begin, i64 end) { return fault_in(begin, end) != errc::ok; });
  return fault_in(index, index + 1) == errc::non_finite ? non_finite_at(work.layouts[0], index)
                                                        : status{errc::out_of_range, static_cast<u64>(index)};
}

FEWBITS_NOINLINE inline status make_passes(job& work, worker body) {
  const int last = work.operand_count - 1;
  work.is_uncached = is_uncached(work.count, work.layouts[0].bits + (last > 0 ? work.layouts[last].bits : 0));
  work.bypasses_cache =
      work.is_uncached && work.operands[last].use == role::output && !work.is_in_place && work.layouts[last].bits >= 8;
  const bool is_one_pass = !work.is_in_place && !uses_threads(work.threads, work.count);
  const status first = body({0, is_one_pass ? work.count : 0, pass_kind::writing, true});
  if (work.bypasses_cache) finish_bypassing();
  if (FEWBITS_RARELY(!first.ok())) return first.code > errc::non_finite ? first : find_fault(work, body);
  // A call in place that can fail looks first, so that its input survives.
  if (!is_one_pass && (!work.is_in_place || work.may_fail)) {
    const pass whole{0, work.count, work.is_in_place ? pass_kind::dry : pass_kind::writing};
    if (!pass_on_threads(work, body, whole)) return find_fault(work, body);
  }
  if (work.is_in_place) run_in_place(work, body);
  if (work.operands[last].use != role::input) clear_padding(work.operands[last].source, work.layouts[last]);
  return {};
}

template <bool IsLight = false>
FEWBITS_INLINE status execute(job& work, worker body) {
  return make_passes(work, body);
}

/// For a stage that keeps nothing between runs.
FEWBITS_NOINLINE inline status execute_stage(job& work, stage process) {
  return execute(work, [&](const pass& over) { return cover(work, over, process); });
}

}  // namespace
}  // namespace fewbits::detail
