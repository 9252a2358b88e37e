#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include "thread_pool.hpp"

namespace {

TEST(tbb, gives_the_results_of_one_thread) {
  const tbb::global_control more_than_the_cores(tbb::global_control::max_allowed_parallelism, 4);
  const fewbits::parallel threads(
      [](std::size_t count, fewbits::task work) { tbb::parallel_for(std::size_t{0}, count, work); });
  for (const int workers : {1, 4}) {
    tbb::task_arena(workers).execute([&] { expect_same_results_as_one_thread(threads); });
  }
}

}  // namespace
