// Loops over the standard library's generator.
#include <random>

#include "peers/random_loops.hpp"

namespace bench {
namespace {

template <class Distribution>
call sampled(const workload& w, Distribution distribution) {
  return [=, engine = std::mt19937()]() mutable {
    std::generate_n(static_cast<float*>(w.out), w.count, [&] { return distribution(engine); });
  };
}

call prepare(const workload& w) {
  if (is(w, "normal", "none", "f32")) return sampled(w, std::normal_distribution<float>());
  if (is(w, "uniform", "none", "f32")) return sampled(w, std::uniform_real_distribution<float>());
  return random_loop(w,
                     [engine = std::mt19937()](std::int64_t) mutable { return static_cast<std::uint32_t>(engine()); });
}

const peer_list peers{{"mt19937 loop", prepare}};

}  // namespace
}  // namespace bench
