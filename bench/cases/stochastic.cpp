// Stochastic rounding to bf16: whole, sharded and on two threads.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <fb::generator Generator>
const char* whole(const workload& w) {
  return outcome(fb::convert(input<float>(w), output<fb::bf16>(w), random_rounding, Generator, isa_of(w)));
}

const char* sharded(const workload& w) {
  return outcome(fb::convert(matrix_input<float>(w), output<fb::bf16>(w), random_rounding, within_wider(w), isa_of(w)));
}

const char* threaded(const workload& w) {
  const two_threads threads;
  return outcome(fb::convert(input<float>(w), output<fb::bf16>(w), random_rounding, fb::parallel(threads), isa_of(w)));
}

case_spec to_bf16() { return {"stochastic", "f32", "bf16", result::stochastic}; }

// Peers would only repeat the row of the whole tensor, so none knows this operation.
case_spec variant() { return case_spec("variant", "f32", "bf16", result::stochastic).against("stochastic/bf16"); }

const case_list cases{
    {"stochastic/bf16", whole<fb::generator::philox10>, to_bf16()},
    {"stochastic/bf16_philox7", whole<fb::generator::philox7>, to_bf16()},
    {"stochastic/bf16_shard_256", sharded, variant().rows_of(256).shard(0)},
    {"stochastic/bf16_shard_257_odd_start", sharded, variant().rows_of(257).shard(2)},
    {"stochastic/bf16_shard_32", sharded, variant().rows_of(32).shard(0)},
    {"stochastic/bf16_two_threads", threaded, variant()},
};

}  // namespace
}  // namespace bench
