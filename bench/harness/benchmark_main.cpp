// Every case as a Google Benchmark, on each instruction set, in and out of cache.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <exception>
#include <fewbits/isa.hpp>
#include <string>

#include "harness/fixture.hpp"
#include "harness/registry.hpp"

namespace {

namespace fb = fewbits;

bool any_failed = false;

void time_case(benchmark::State& state, const bench::bench_case* entry, fb::isa isa) {
  try {
    const bench::fixture fixture(*entry, state.range(0), static_cast<int>(isa));
    for ([[maybe_unused]] auto iteration : state) fixture.run();
    const bench::workload& w = fixture.work();
    state.SetItemsProcessed(state.iterations() * w.count);
    state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(w.in_bytes + w.out_bytes + w.side_bytes));
  } catch (const std::exception& error) {
    state.SkipWithError(error.what());
    any_failed = true;
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const bench::bench_case& entry : bench::all_cases()) {
    for (const fb::isa isa : {fb::isa::scalar, fb::isa::avx2, fb::isa::avx512, fb::isa::neon}) {
      if (!fb::supported(isa)) continue;
      const std::string name = std::string(entry.name) + "/" + fb::name(isa);
      auto* registered = benchmark::RegisterBenchmark(name.c_str(), time_case, &entry, isa)->UseRealTime();
      if (entry.spec.fixed_rows != 0) {
        registered->Arg(entry.spec.fixed_rows * entry.spec.cols);
      } else {
        registered->Arg(128 << 10)->Arg(64 << 20);
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return any_failed ? 1 : 0;
}
