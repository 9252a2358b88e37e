#include "network.hpp"

#include <algorithm>
#include <fewbits/deferred.hpp>
#include <numeric>

#include "check.hpp"

namespace network {
namespace {

namespace fb = fewbits;

constexpr std::uint64_t data_seed = 2024;
constexpr std::uint64_t data_size = std::uint64_t{1} << 40;
constexpr std::uint64_t test_size = 1024;
constexpr std::size_t teacher_hidden = 12;

struct activations {
  std::array<float, hidden> middle;
  std::array<float, outputs> result;
};

template <std::size_t Rows, std::size_t Columns>
std::array<float, Rows> apply(const std::vector<float>& matrix, const std::array<float, Columns>& vector) {
  std::array<float, Rows> result{};
  for (std::size_t i = 0; i < Rows; ++i) {
    const float* row = &matrix[i * (Columns + 1)];
    result[i] = std::inner_product(vector.begin(), vector.end(), row, row[Columns]);
  }
  return result;
}

template <std::size_t Rows, std::size_t Columns>
void outer_product(const std::array<float, Rows>& slopes, const std::array<float, Columns>& vector, float* matrix) {
  for (const float slope : slopes) {
    for (const float value : vector) *matrix++ = slope * value;
    *matrix++ = slope;
  }
}

activations forward(const per_parameter<float>& weights, const example& one) {
  std::array<float, hidden> middle = apply<hidden>(weights[0], one.input);
  for (float& value : middle) value = std::max(value, 0.0f);
  return {middle, apply<outputs>(weights[1], middle)};
}

per_parameter<float> make_teacher() {
  per_parameter<float> weights = zeros<float>();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    check(fb::materialize(fb::defer(weights[i].size(), fb::normal{0.0f, 0.35f}, data_seed, i + 1), weights[i]));
  }
  std::fill(weights[0].begin() + teacher_hidden * (inputs + 1), weights[0].end(), 0.0f);
  return weights;
}

}  // namespace

std::vector<example> examples(std::uint64_t first, std::uint64_t count) {
  static const per_parameter<float> teacher = make_teacher();
  const auto all_inputs = fb::defer({data_size, inputs}, fb::normal{0.0f, 1.0f}, data_seed);
  std::vector<example> result(count);
  for (example& one : result) {
    check(fb::materialize(all_inputs, one.input, fb::within(all_inputs.shape, {first++, 0}, {1, inputs})));
    one.target = forward(teacher, one).result;
  }
  return result;
}

double test_loss(const per_parameter<float>& weights) {
  static const std::vector<example> test_set = examples(data_size - test_size, test_size);
  double sum = 0;
  for (const example& one : test_set) {
    const activations seen = forward(weights, one);
    for (std::size_t i = 0; i < outputs; ++i) {
      const double error = seen.result[i] - one.target[i];
      sum += error * error;
    }
  }
  return sum / (test_size * outputs);
}

void find_gradient(const per_parameter<float>& weights, const example& one, per_parameter<float>& gradient) {
  const activations seen = forward(weights, one);
  std::array<float, outputs> output_slopes{};
  std::array<float, hidden> hidden_slopes{};
  for (std::size_t i = 0; i < outputs; ++i) {
    output_slopes[i] = 2 * (seen.result[i] - one.target[i]) / outputs;
    for (std::size_t j = 0; j < hidden; ++j) {
      if (seen.middle[j] > 0) hidden_slopes[j] += output_slopes[i] * weights[1][i * (hidden + 1) + j];
    }
  }
  outer_product(hidden_slopes, one.input, gradient[0].data());
  outer_product(output_slopes, seen.middle, gradient[1].data());
}

}  // namespace network
