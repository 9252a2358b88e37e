// Runs operations on OpenMP's threads.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#endif

#include "../options.hpp"

namespace fewbits {

#ifdef _OPENMP

/// A `parallel` option that shares the work among `threads` threads; under 1 means OpenMP's current default.
static inline auto openmp(int threads = 0) {
  return parallel([threads](std::size_t count, task work) {
    // OpenMP 2, which is all that MSVC has, needs a signed index.
    const auto shares = static_cast<std::ptrdiff_t>(count);
#pragma omp parallel for schedule(static) num_threads(threads > 0 ? threads : omp_get_max_threads())
    for (std::ptrdiff_t i = 0; i < shares; ++i) work(static_cast<std::size_t>(i));
  });
}

#else

/// Without OpenMP the work would silently stay on one thread, so a call does not compile.
template <bool HasOpenMP = false>
static auto openmp(int /*threads*/ = 0) {
  static_assert(HasOpenMP, "fewbits: openmp() needs OpenMP: compile with -fopenmp, or link OpenMP::OpenMP_CXX");
  return parallel([](std::size_t /*count*/, task /*work*/) {});
}

#endif

}  // namespace fewbits
