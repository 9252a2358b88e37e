// Runs each `CASE SIZE` pair of its arguments once, between two marks that bench/neon finds in the emulator's log.
#include <cstdint>
#include <fewbits/isa.hpp>
#include <string>

#include "harness/fixture.hpp"
#include "harness/registry.hpp"

extern "C" __attribute__((noinline)) void bench_trace_mark() { asm volatile("" : : : "memory"); }

int main(int argc, char** argv) {
  const int isa = static_cast<int>(fewbits::active_isa());
  for (int i = 1; i + 1 < argc; i += 2) {
    const bench::fixture fixture(bench::find_case(argv[i]), std::stoll(argv[i + 1]), isa);
    bench_trace_mark();
    fixture.run();
    bench_trace_mark();
  }
}
