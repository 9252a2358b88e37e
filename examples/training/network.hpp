// A small regression problem: a network with one hidden layer learns to imitate a fixed, narrower one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace network {

// None divides evenly over all of 2, 3 and 4 ranks, and the outputs leave a fourth rank with nothing.
inline constexpr std::size_t inputs = 16;
inline constexpr std::size_t hidden = 50;
inline constexpr std::size_t outputs = 3;

/// A matrix of parameters. The last column holds the biases.
struct layer {
  const char* name;
  std::size_t rows;
  std::size_t columns;
};

inline constexpr std::array<layer, 2> layers{{{"hidden", hidden, inputs + 1}, {"output", outputs, hidden + 1}}};

/// One number for each parameter, layer by layer.
template <class T>
using per_parameter = std::array<std::vector<T>, layers.size()>;

/// All zeros.
template <class T>
per_parameter<T> zeros() {
  per_parameter<T> result;
  for (std::size_t i = 0; i < layers.size(); ++i) result[i].resize(layers[i].rows * layers[i].columns);
  return result;
}

struct example {
  std::array<float, inputs> input;
  std::array<float, outputs> target;
};

/// Examples `first` to `first + count - 1` of a data set of 2^40 that is made on demand.
std::vector<example> examples(std::uint64_t first, std::uint64_t count);

/// The mean squared error on examples from the far end of the data set, which training does not reach.
double test_loss(const per_parameter<float>& weights);

/// Overwrites `gradient` with that of the squared error on one example.
void find_gradient(const per_parameter<float>& weights, const example& one, per_parameter<float>& gradient);

}  // namespace network
