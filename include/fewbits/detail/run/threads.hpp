// Gives tasks to the caller's threads, with an outcome that does not depend on them.
#pragma once

#include "../describe/options.hpp"
#include "../platform/float_mode.hpp"
#include "../platform/thresholds.hpp"

namespace fewbits::detail {
namespace {

constexpr i64 max_tasks = 64;

/// What a task found, such as the index of a fault. The least of all is kept, so the order of the tasks does not
/// matter.
using task_result = u64;
constexpr task_result no_fault = UINT64_MAX;

FEWBITS_INLINE bool uses_threads(const executor& threads, i64 count) {
  return threads.function != nullptr && count >= thresholds.threaded_call;
}

/// The elements in each task, a multiple of `unit`.
FEWBITS_INLINE i64 task_length(i64 count, i64 unit) {
  return round_up(greater(thresholds.task_length, divide_up(count, max_tasks)), unit);
}

/// Calls `body(from, to)` on the threads for each `length` numbers of a range, or once if `elements` are too few.
FEWBITS_NOINLINE inline task_result run_tasks(const executor& threads, i64 elements, i64 begin, i64 end, i64 length,
                                              function_ref<task_result, i64, i64> body) {
  if (!uses_threads(threads, elements)) return body(begin, end);
  task_result results[max_tasks];
  const i64 count = divide_up(end - begin, length);
  FEWBITS_ASSERT(count <= max_tasks);
  const auto run_one = [&](std::size_t index) {
    const default_float_mode mode;
    const i64 from = begin + static_cast<i64>(index) * length;
    results[index] = body(from, from + lesser(length, end - from));
  };
  const auto forward = [](const void* erased, std::size_t index) { (*static_cast<decltype(run_one)*>(erased))(index); };
  for (i64 i = 0; i < count; ++i) results[i] = no_fault;
  threads.function(threads.context, static_cast<std::size_t>(count), task(forward, &run_one));
  task_result first = no_fault;
  FEWBITS_NO_UNROLL
  for (i64 i = 0; i < count; ++i) first = lesser(first, results[i]);
  return first;
}

}  // namespace
}  // namespace fewbits::detail
