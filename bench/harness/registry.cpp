#include "harness/registry.hpp"

#include <stdexcept>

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

std::deque<bench_case>& earlier_cases() {
  static std::deque<bench_case> cases;
  return cases;
}

const bench_case& find_case(const std::string& name, const std::deque<bench_case>& table) {
  for (const bench_case& entry : table) {
    if (entry.name == name) return entry;
  }
  throw std::invalid_argument("no case is called " + name);
}

case_list::case_list(std::initializer_list<bench_case> cases) { all_cases().insert(all_cases().end(), cases); }

peer_list::peer_list(std::initializer_list<peer> list) { all_peers().insert(all_peers().end(), list); }

}  // namespace bench
