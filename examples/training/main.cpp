// Trains one network three times, from the same weights and on the same batches: in fp32, and with parameters and
// moments in bf16, rounded to nearest and stochastically. Prints the test loss as CSV.
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"
#include "network.hpp"

namespace {

namespace fb = fewbits;
using network::layers;
using network::per_parameter;

constexpr std::uint64_t seed = 1;
constexpr std::uint64_t steps = 12000;
constexpr std::uint64_t steps_per_report = 200;
constexpr std::uint64_t batch = 32;
constexpr float first_learning_rate = 1e-3f;

per_parameter<float> mean_gradient(const per_parameter<float>& weights, std::uint64_t step) {
  per_parameter<float> mean = network::zeros<float>();
  per_parameter<float> gradient = mean;
  for (const network::example& one : network::examples((step - 1) * batch, batch)) {
    network::find_gradient(weights, one, gradient);
    for (std::size_t i = 0; i < layers.size(); ++i) check(fb::add_scaled(gradient[i], mean[i], 1.0f / batch));
  }
  return mean;
}

// Returns the loss at each report. Parameters and moments are stored as `State`; all arithmetic is fp32.
template <class State, bool Stochastic>
std::vector<double> train() {
  per_parameter<State> parameters = network::zeros<State>();
  per_parameter<State> first_moments = parameters;
  per_parameter<State> second_moments = parameters;
  per_parameter<float> weights = network::zeros<float>();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const auto initial = fb::defer({layers[i].rows, layers[i].columns}, fb::kaiming_normal{1.0f, fb::fan::in}, seed,
                                   fb::stream_of(layers[i].name));
    check(fb::materialize(initial, weights[i]));
    for (float& weight : weights[i]) weight = fb::to_float(fb::to_bf16(weight));  // so that all three start alike
    check(fb::convert(weights[i], parameters[i]));
  }

  std::vector<double> losses{network::test_loss(weights)};
  for (std::uint64_t step = 1; step <= steps; ++step) {
    const per_parameter<float> gradient = mean_gradient(weights, step);
    const float remaining = static_cast<float>(steps + 1 - step) / steps;
    const fb::adamw optimizer{first_learning_rate * remaining, 0.9f, 0.999f, 1e-8f, 0.01f};
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const auto update = [&](auto... rounding) {
        check(fb::adam_step(gradient[i], parameters[i], first_moments[i], second_moments[i], optimizer, fb::step{step},
                            rounding...));
      };
      if constexpr (Stochastic) {
        update(fb::stochastic{seed, fb::stream_of(layers[i].name)});
      } else {
        update();
      }
      check(fb::convert(parameters[i], weights[i]));
    }
    if (step % steps_per_report == 0) losses.push_back(network::test_loss(weights));
  }
  return losses;
}

}  // namespace

int main() {
  const std::vector<double> fp32 = train<float, false>();
  const std::vector<double> nearest = train<fb::bf16, false>();
  const std::vector<double> stochastic = train<fb::bf16, true>();
  std::printf("step,fp32,bf16 nearest,bf16 stochastic\n");
  for (std::size_t i = 0; i < fp32.size(); ++i) {
    std::printf("%d,%.6f,%.6f,%.6f\n", static_cast<int>(i * steps_per_report), fp32[i], nearest[i], stochastic[i]);
  }
}
