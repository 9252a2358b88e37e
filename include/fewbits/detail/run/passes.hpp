// How the general path divides a call into passes: on threads, in place, and again to find the first fault.
#pragma once

#include "faults.hpp"
#include "strips.hpp"
#include "threads.hpp"

namespace fewbits::detail {
namespace {

/// Makes the full checks of a call's tensors, and gives `path` its default settings. It then points at `operands`.
FEWBITS_NOINLINE inline status start_general_path(general_path& path, const operand* operands, int count,
                                                  const options& opts, stride_support strided) {
  FEWBITS_TRY(check_call(path, operands, count, opts));
  path.threads = opts.threads;
  path.may_fail = path.exceeds_cache = path.stores_non_temporal = false;
  path.head_multiple = 1;
  path.task_unit = max_step;
  path.traverse = walk;
  path.strip_row_length = path.strip_width = 0;
  path.strided = strided;
  path.staging = nullptr;
  return {};
}

/// Makes one pass, on whichever thread calls it.
using pass_function = function_ref<status, const pass&>;

/// Shares a pass among the threads. Returns whether it found no fault.
FEWBITS_NOINLINE inline bool pass_on_threads(const general_path& path, pass_function body, const pass& over) {
  const auto run_task = [&](i64 begin, i64 end) {
    const bool is_ok = body({begin, end, over.kind}).ok();
    if (path.stores_non_temporal) fence_non_temporal();
    return is_ok ? no_fault : 0;
  };
  const i64 count = over.end - over.begin;
  return run_tasks(path.threads, count, over.begin, over.end, task_length(count, path.task_unit), run_task) == no_fault;
}

/// Works in rounds that each write only over input which earlier rounds have used, so threads can share a round. A
/// narrowing call goes forwards and a widening one backwards.
FEWBITS_COLD inline void run_in_place(const general_path& path, pass_function body) {
  const layout& in = path.layouts[0];
  const layout& out = path.layouts[1];
  if (out.bits > in.bits) {
    for (i64 begin = 0, end = path.count; end > 0; end = begin) {
      begin = end <= max_step ? 0 : align_up(divide_up(end, out.bits / in.bits), max_step);
      pass_on_threads(path, body, {begin, end, begin == 0 ? pass_kind::copying : pass_kind::writing});
    }
    return;
  }
  i64 done = !is_dense(in) ? path.count : out.bits < in.bits ? lesser(path.count, thresholds.threaded_call) : 0;
  static_cast<void>(body({0, done}));
  for (i64 end = 0; done < path.count; done = end) {
    end = out.bits < in.bits ? lesser(path.count, done * (in.bits / out.bits)) : path.count;
    pass_on_threads(path, body, {done, end});
  }
}

/// Finds the first fault by dry passes, so that its index depends on neither threads nor the order of work.
FEWBITS_COLD inline status find_fault(const general_path& path, pass_function body) {
  const auto fault_in = [&](i64 begin, i64 end) { return body({begin, end, pass_kind::dry}).code; };
  const i64 index = first_fault(path.count, [&](i64 begin, i64 end) { return fault_in(begin, end) != errc::ok; });
  return fault_in(index, index + 1) == errc::non_finite ? non_finite_at(path.layouts[0], index)
                                                        : status{errc::out_of_range, static_cast<u64>(index)};
}

/// Runs a whole call. `body` is called once for an ordinary call, and otherwise for each task or round.
FEWBITS_NOINLINE inline status make_passes(general_path& path, pass_function body) {
  const int last = path.operand_count - 1;
  path.exceeds_cache = exceeds_cache(path.count, path.layouts[0].bits + (last > 0 ? path.layouts[last].bits : 0));
  path.stores_non_temporal = path.exceeds_cache && path.operands[last].use == role::output && !path.is_in_place &&
                             path.layouts[last].bits >= 8;
  const bool is_one_pass = !path.is_in_place && !uses_threads(path.threads, path.count);
  // Unless this is the only pass, it is empty and just checks the qparams.
  const status first = body({0, is_one_pass ? path.count : 0, pass_kind::writing, /*checks_qparams=*/true});
  if (path.stores_non_temporal) fence_non_temporal();
  if (FEWBITS_RARELY(!first.ok())) {
    const bool is_in_data = first.code <= errc::non_finite;
    return is_in_data ? find_fault(path, body) : first;
  }
  // A call in place that can fail looks first, so that its input survives.
  if (!is_one_pass && (!path.is_in_place || path.may_fail)) {
    const pass whole{0, path.count, path.is_in_place ? pass_kind::dry : pass_kind::writing};
    if (!pass_on_threads(path, body, whole)) return find_fault(path, body);
  }
  if (path.is_in_place) run_in_place(path, body);
  if (path.operands[last].use != role::input) clear_padding(path.operands[last].source, path.layouts[last]);
  return {};
}

template <class Processor, class... Arguments>
FEWBITS_INLINE status run_passes(general_path& path, const Arguments&... arguments) {
  return make_passes(path, [&](const pass& over) { return run_pass_out_of_line<Processor>(path, over, arguments...); });
}

/// `run_passes` for a function that keeps nothing between spans, so that all threads can share it.
FEWBITS_NOINLINE inline status run_spans(general_path& path, span_function process) {
  return make_passes(path, [&](const pass& over) { return for_each_span(path, over, process); });
}

}  // namespace
}  // namespace fewbits::detail
