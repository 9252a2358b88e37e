// AdamW on bf16 parameters. Each step is too small for nearest rounding to keep; stochastic rounding keeps their sum.
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

template <class... Rounding>
float mean_after_training(Rounding... rounding) {
  const std::vector<float> gradient(1000, 0.5f);
  std::vector<fb::bf16> parameters(gradient.size(), fb::to_bf16(1.0f));
  std::vector<float> first_moment(gradient.size());
  std::vector<float> second_moment(gradient.size());
  const fb::adamw optimizer{/*lr=*/1e-3f, /*beta1=*/0.9f, /*beta2=*/0.999f, /*eps=*/1e-8f, /*weight_decay=*/0.0f};

  // The step's number selects fresh noise, so one `stochastic` serves a tensor for the whole run.
  for (int step = 1; step <= 300; ++step) {
    check(fb::adam_step(gradient, parameters, first_moment, second_moment, optimizer, fb::step{step}, rounding...));
  }
  float sum = 0;
  for (const fb::bf16 parameter : parameters) sum += fb::to_float(parameter);
  return sum / static_cast<float>(parameters.size());
}

int main() {
  std::printf("300 steps of 0.001 down from 1\n");
  std::printf("nearest:    %.2f\n", mean_after_training());
  std::printf("stochastic: %.2f\n", mean_after_training(fb::stochastic{/*seed=*/1, fb::stream_of("weight")}));
}

// Prints:
//   300 steps of 0.001 down from 1
//   nearest:    1.00
//   stochastic: 0.70
