#include "harness/registry.hpp"

namespace bench {

// Deques, because workloads point into them while later files are loaded.
std::deque<bench_case>& all_cases() {
  static std::deque<bench_case> cases;
  return cases;
}

std::deque<peer>& all_peers() {
  static std::deque<peer> peers;
  return peers;
}

case_list::case_list(std::initializer_list<bench_case> cases) { all_cases().insert(all_cases().end(), cases); }

peer_list::peer_list(std::initializer_list<peer> list) { all_peers().insert(all_peers().end(), list); }

}  // namespace bench
