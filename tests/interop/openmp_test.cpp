#include <fewbits/interop/openmp.hpp>

#include "thread_pool.hpp"

namespace {

TEST(openmp, gives_the_results_of_one_thread) {
  for (const int threads : {0, 1, 3}) expect_same_results_as_one_thread(fewbits::openmp(threads));
}

TEST(openmp, uses_the_threads_that_it_is_asked_for) {
  std::vector<int> runners(3, -1);
  int* const first = runners.data();
  const auto record = [](const void* context, std::size_t share) {
    (*static_cast<int* const*>(context))[share] = omp_get_thread_num();
  };
  fewbits::openmp(3).for_each(runners.size(), fewbits::task(record, &first));
  EXPECT_EQ(runners, (std::vector<int>{0, 1, 2}));
}

}  // namespace
