// Training steps, all in bf16.
#include "cases/arguments.hpp"

namespace bench {
namespace {

const char* add_scaled(const workload& w) {
  return outcome(
      fb::add_scaled(input<fb::bf16>(w), output<fb::bf16>(w), constants::add_factor, random_rounding, step, isa_of(w)));
}

const char* adamw_nearest(const workload& w) { return adamw_with(w); }
const char* adamw_stochastic(const workload& w) { return adamw_with(w, random_rounding); }

const char* adamw_threaded(const workload& w) {
  const two_threads threads;
  return adamw_with(w, random_rounding, fb::parallel(threads));
}

case_spec in_bf16(const char* operation) { return {operation, "bf16", "bf16", result::update}; }

const case_list cases{
    {"update/add_scaled_stochastic", add_scaled, in_bf16("add_scaled")},
    {"update/adamw_nearest", adamw_nearest, in_bf16("adamw").outputs(3)},
    {"update/adamw_stochastic", adamw_stochastic,
     in_bf16("adamw_stochastic").outputs(3).against("update/adamw_nearest")},
    {"update/adamw_two_threads", adamw_threaded, in_bf16("variant").outputs(3).against("update/adamw_stochastic")},
};

}  // namespace
}  // namespace bench
