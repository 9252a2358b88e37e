// Shares work among the caller's threads.
#pragma once

#include "../describe/options.hpp"
#include "../platform/basics.hpp"
#include "../platform/float_mode.hpp"

namespace fewbits::detail {
namespace {

/// Waking threads costs more than fewer elements take.
constexpr i64 least_parallel_count = 65536;
constexpr i64 least_share = 16384;
constexpr i64 max_tasks = 64;

/// What a share of work found. The least of all is kept, so the outcome does not depend on the threads.
using verdict = u64;
constexpr verdict no_fault = UINT64_MAX;

/// The size of each task's share of `count` elements.
FEWBITS_INLINE i64 share_of(i64 count, i64 unit) {
  return round_up(greater(least_share, divide_up(count, max_tasks)), unit);
}

FEWBITS_INLINE bool uses_threads(const executor& threads, i64 count) {
  return threads.function != nullptr && count >= least_parallel_count;
}

struct task_list {
  verdict (*body)(const void* context, i64 begin, i64 end);
  const void* context;
  i64 begin;
  i64 end;
  i64 share;
  verdict* verdicts;
};

FEWBITS_NOINLINE inline verdict run_tasks(const executor& threads, task_list tasks) {
  verdict verdicts[max_tasks];
  tasks.verdicts = verdicts;
  const auto run_one = [](const void* context, std::size_t index) {
    const default_float_mode mode;
    const task_list& list = *static_cast<const task_list*>(context);
    const i64 begin = list.begin + static_cast<i64>(index) * list.share;
    list.verdicts[index] = list.body(list.context, begin, begin + lesser(list.share, list.end - begin));
  };
  const i64 count = divide_up(tasks.end - tasks.begin, tasks.share);
  for (i64 i = 0; i < count; ++i) verdicts[i] = no_fault;
  threads.function(threads.context, static_cast<std::size_t>(count), task(run_one, &tasks));
  verdict least = no_fault;
  for (i64 i = 0; i < count; ++i) least = lesser(least, verdicts[i]);
  return least;
}

/// Calls `body(begin, end)` on the threads for each of at most `max_tasks` shares of a range.
template <class Body>
verdict share_out(const executor& threads, i64 begin, i64 end, i64 share, const Body& body) {
  const auto call = [](const void* context, i64 from, i64 to) {
    return (*static_cast<const Body*>(context))(from, to);
  };
  return run_tasks(threads, {call, &body, begin, end, share, nullptr});
}

/// The first position at which `has_fault(begin, end)` holds. There must be one under `count`.
template <class Predicate>
i64 first_fault(i64 count, const Predicate& has_fault) {
  i64 begin = 0;
  i64 width = least_share;
  while (true) {
    if (begin + width < count && !has_fault(begin, begin + width)) {
      begin += width;
    } else if (width == 1) {
      return begin;
    } else {
      width /= 2;
    }
  }
}

}  // namespace
}  // namespace fewbits::detail
