// The other uses of the random stream, and the caller's noise in its place.
#include "cases/arguments.hpp"

namespace bench {
namespace {

template <class To>
const char* round_randomly(const workload& w) {
  return outcome(fb::convert(input<float>(w), output<To>(w), random_rounding, isa_of(w)));
}

const char* quantize_randomly(const workload& w) {
  return outcome(fb::quantize(input<float>(w), output<int8_t>(w), tensor(w), random_rounding, isa_of(w)));
}

const char* with_noise(const workload& w) {
  return outcome(
      fb::convert(flat_input<float>(w), output<fb::bf16>(w), fb::noise(scales<std::uint16_t>(w)), isa_of(w)));
}

const char* draws(const workload& w) {
  return outcome(fb::draws(output<std::uint16_t>(w), random_rounding, isa_of(w)));
}

const case_list cases{
    {"stochastic/f16", round_randomly<fb::f16>, case_spec("stochastic", "f32", "f16", result::stochastic)},
    {"stochastic/e4m3", round_randomly<fb::e4m3fn>, case_spec("stochastic", "f32", "e4m3", result::stochastic)},
    {"stochastic/int8", quantize_randomly, case_spec("stochastic", "f32", "i8", result::stochastic)},
    {"stochastic/bf16_noise", with_noise, case_spec("noise", "f32", "bf16", result::stochastic).grouped(1, 1, "u16")},
    {"stochastic/draws", draws, case_spec("draws", "none", "u16", result::random)},
};

}  // namespace
}  // namespace bench
