// What driver/native.py calls. Timing loops stay on this side, so that Python's overhead is not in them.
#include <chrono>
#include <cstdint>
#include <exception>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "harness/fixture.hpp"
#include "harness/registry.hpp"
#include "harness/stack_depth.hpp"

namespace {

using bench::call;
using bench::fixture;
using nlohmann::json;

std::string last_error;

// Exceptions cannot cross ctypes: a failure gives a zero result, and a message for bench_take_error.
template <class Function>
auto guarded(Function function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception& error) {
    last_error = error.what();
    return {};
  }
}

// The text lasts until the next call.
const char* hand_over(std::string text) {
  static std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

template <class Table>
const char* names_in(const Table& table) {
  json names = json::array();
  for (const auto& entry : table) names.push_back(entry.name);
  return hand_over(names.dump());
}

std::uintptr_t address(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace

extern "C" {

const char* bench_take_error() { return hand_over(std::exchange(last_error, {})); }
const char* bench_cases() { return names_in(bench::all_cases()); }
const char* bench_peers() { return names_in(bench::all_peers()); }

/// Makes the cases that are loaded so far the earlier commit's, so that today's can take the same names.
void bench_set_cases_aside() { bench::earlier_cases() = std::exchange(bench::all_cases(), {}); }

fixture* bench_open(const char* name, std::int64_t size, int isa) {
  return guarded([&] { return new fixture(bench::find_case(name), size, isa); });
}

void bench_close(fixture* opened) { delete opened; }
void bench_reset_output(const fixture* opened) { opened->reset_output(); }

const char* bench_describe(const fixture* opened) {
  static const char* const kinds[] = {"nearest", "stochastic", "update", "random", "summary"};
  namespace constants = bench::constants;
  const bench::workload& w = opened->work();
  const bench::case_spec& spec = *w.spec;
  const json description{{"operation", spec.operation},
                         {"in_type", spec.in_type},
                         {"out_type", spec.out_type},
                         {"scale_type", spec.scale_type},
                         {"kind", kinds[static_cast<int>(spec.kind)]},
                         {"baseline", spec.baseline},
                         {"transposed", spec.is_transposed},
                         {"rows", w.rows},
                         {"cols", w.cols},
                         {"out_stride", w.out_stride},
                         {"fixed_size", spec.fixed_rows != 0},
                         {"group_rows", w.group_rows},
                         {"group_cols", w.group_cols},
                         {"groups", w.groups},
                         {"in_address", address(w.in)},
                         {"out_address", address(w.out)},
                         {"scales_address", address(w.scales)},
                         {"zero_points_address", address(w.zero_points)},
                         {"in_bytes", w.in_bytes},
                         {"out_bytes", w.out_bytes},
                         {"gap_bytes", w.gap_bytes},
                         {"scale", w.scale},
                         {"zero_point", w.zero_point},
                         {"constants",
                          {{"add_factor", constants::add_factor},
                           {"learning_rate", constants::learning_rate},
                           {"beta1", constants::beta1},
                           {"beta2", constants::beta2},
                           {"epsilon", constants::epsilon},
                           {"weight_decay", constants::weight_decay},
                           {"step", constants::step}}}};
  return hand_over(description.dump());
}

/// Today's call or the earlier commit's. One function serves both, so that they pay the same to be called.
call* bench_prepare_case(const fixture* opened, const char* name, bool earlier) {
  return guarded([&] {
    const bench::bench_case* entry = &bench::find_case(name, earlier ? bench::earlier_cases() : bench::all_cases());
    return new call([opened, entry] { opened->run(*entry); });
  });
}

/// Null if the peer cannot do the workload.
call* bench_prepare_peer(const fixture* opened, const char* peer) {
  return guarded([&]() -> call* {
    // Several files may share a name, each for other workloads.
    for (const bench::peer& each : bench::all_peers()) {
      if (each.name != peer) continue;
      if (call prepared = each.prepare(opened->work())) return new call(std::move(prepared));
    }
    return nullptr;
  });
}

void bench_release(call* prepared) { delete prepared; }

/// The seconds that `iterations` calls take.
double bench_time(const call* prepared, std::int64_t iterations) {
  return guarded([&] {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < iterations; ++i) (*prepared)();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

std::size_t bench_stack_depth(const call* prepared) {
  return guarded([&] {
    (*prepared)();  // Any error is thrown here, and symbols are bound before the measurement.
    return bench::stack_depth(*prepared);
  });
}

}  // extern "C"
