// The cases and native peers of the files that are loaded.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "harness/workload.hpp"

namespace bench {

/// One execution of a workload, with all set-up done.
using call = std::function<void()>;

/// Another way to do some workloads. `prepare` returns an empty call for a workload that it cannot do.
struct peer {
  std::string name;
  std::function<call(const workload&)> prepare;
};

/// Adds a file's peers to the table when the file is loaded.
struct peer_list {
  peer_list(std::initializer_list<peer> list);
};

std::deque<bench_case>& all_cases();
std::deque<peer>& all_peers();

/// The cases of the files that were built against an earlier commit's library.
std::deque<bench_case>& earlier_cases();

/// Throws if there is none.
const bench_case& find_case(const std::string& name, const std::deque<bench_case>& table = all_cases());

/// Whether `w` is this operation between these types.
inline bool is(const workload& w, std::string_view operation, std::string_view in, std::string_view out) {
  return w.spec->operation == operation && w.spec->in_type == in && w.spec->out_type == out;
}

/// Whether `w` is contiguous, with no array of scales.
inline bool is_flat(const workload& w) { return w.scales == nullptr && !w.spec->is_transposed; }

}  // namespace bench
