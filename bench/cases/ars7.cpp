// Stochastic rounding with ARS-7, the optional generator.
#include "cases/arguments.hpp"

namespace bench {
namespace {

constexpr fb::generator ars7 = fb::generator::ars7;

template <class To>
const char* whole(const workload& w) {
  return outcome(fb::convert(input<float>(w), output<To>(w), random_rounding, ars7, isa_of(w)));
}

const char* sharded(const workload& w) {
  return outcome(
      fb::convert(matrix_input<float>(w), output<fb::bf16>(w), random_rounding, ars7, within_wider(w), isa_of(w)));
}

const char* to_int8(const workload& w) {
  return outcome(fb::quantize(input<float>(w), output<int8_t>(w), tensor(w), random_rounding, ars7, isa_of(w)));
}

const char* adamw(const workload& w) { return adamw_with(w, random_rounding, ars7); }

case_spec to(const char* type, const char* operation = "stochastic") {
  return case_spec(operation, "f32", type, result::stochastic).ars7();
}

const case_list cases{
    {"stochastic/bf16_ars7", whole<fb::bf16>, to("bf16").against("convert/f32_bf16")},
    {"stochastic/bf16_ars7_shard_256", sharded,
     to("bf16", "variant").rows_of(256).shard(0).against("stochastic/bf16_ars7")},
    {"stochastic/e4m3_ars7", whole<fb::e4m3fn>, to("e4m3").against("convert/f32_e4m3")},
    {"stochastic/int8_ars7", to_int8, to("i8").against("quantize/int8")},
    {"update/adamw_ars7", adamw,
     case_spec("adamw_stochastic", "bf16", "bf16", result::update).ars7().outputs(3).against("update/adamw_nearest")},
};

}  // namespace
}  // namespace bench
