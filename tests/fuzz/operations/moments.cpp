#include <fewbits/fewbits.hpp>

#include "trial.hpp"

namespace fuzz {
namespace {

auto pick_moments(trial& t) {
  const auto first = t.tensor<std::int8_t>();
  const auto second = t.tensor<std::uint8_t>();
  const auto count = static_cast<std::int64_t>(fb::moment_scale_count(t.shape));
  return fb::quantized_moments(first, second, t.pick(2) == 0 ? t.tensor<float>({count / 3, 3}) : t.array<float>(count));
}

fb::status quantized_adam_step(trial& t) {
  const auto gradients = t.tensor<const fb::bf16>();
  const auto parameters = t.tensor<fb::bf16>();
  const auto moments = pick_moments(t);
  const fb::stochastic stream = t.stream();
  const auto engine = t.option<fb::generator>(3);
  const fb::step step{t.word() + 1};
  const fb::within box = t.box();
  return FUZZ_CALL(t, adam_step, gradients, parameters, moments, fb::adamw{}, step, stream, engine, box);
}

fb::status quantize_moments(trial& t) {
  const auto first = t.tensor<const float>();
  const auto second = t.tensor<const float>();
  if (t.pick(2) == 0) t.clear_signs_in_last_tensor();
  const auto moments = pick_moments(t);
  return FUZZ_CALL(t, quantize_moments, first, second, moments);
}

fb::status dequantize_moments(trial& t) {
  const auto moments = pick_moments(t);
  const auto first = t.tensor<float>();
  const auto second = t.tensor<float>();
  return FUZZ_CALL(t, dequantize_moments, moments, first, second);
}

}  // namespace

std::vector<scenario> moment_scenarios() { return {quantized_adam_step, quantize_moments, dequantize_moments}; }

}  // namespace fuzz
