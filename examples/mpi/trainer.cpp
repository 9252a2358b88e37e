#include "trainer.hpp"

#include <mpi.h>

#include <cmath>
#include <fewbits/fewbits.hpp>

#include "check.hpp"

namespace {

namespace fb = fewbits;
using network::layers;
using network::per_parameter;

constexpr std::uint64_t seed = 1;
constexpr std::uint64_t batch = 32;
constexpr fb::adamw optimizer{3e-3f, 0.9f, 0.999f, 1e-8f, 0.01f};

// A sum of floats depends on its order, and so on the number of ranks. A sum of integers does not.
constexpr float fixed_point_one = 0x1p32f;

int rank_count() {
  int count = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &count);
  return count;
}

int own_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

fb::shard rows_of(const fb::dims& shape, int rank) {
  fb::shard place;
  check(fb::find_shard(shape, {rank_count()}, {fb::placement::shard(0)}, rank, place));
  return place;
}

// Every rank's part of a layer, in elements, as MPI's collectives want it.
struct partition {
  std::vector<int> counts;
  std::vector<int> starts;

  explicit partition(const fb::dims& shape) {
    for (int rank = 0; rank < rank_count(); ++rank) {
      const fb::shard place = rows_of(shape, rank);
      counts.push_back(static_cast<int>(place.shape.product()));
      starts.push_back(static_cast<int>(place.offsets[0] * shape[1]));
    }
  }
};

// The sum of the gradients over this rank's share of the batch.
per_parameter<std::int64_t> own_gradient_sum(const training_state& state) {
  const per_parameter<float> weights = gather_weights(state);
  const fb::shard share = rows_of({batch}, own_rank());
  const std::uint64_t first = state.finished_steps * batch + static_cast<std::uint64_t>(share.offsets[0]);
  per_parameter<std::int64_t> sum = network::zeros<std::int64_t>();
  per_parameter<float> gradient = network::zeros<float>();
  for (const network::example& one : network::examples(first, share.shape.product())) {
    network::find_gradient(weights, one, gradient);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      for (std::size_t j = 0; j < sum[i].size(); ++j) sum[i][j] += std::llrint(gradient[i][j] * fixed_point_one);
    }
  }
  return sum;
}

// This rank's rows of the whole batch's mean gradient.
std::vector<float> reduce_gradient(const std::vector<std::int64_t>& own_sum, const fb::shard& place) {
  std::vector<std::int64_t> total(place.shape.product());
  MPI_Reduce_scatter(own_sum.data(), total.data(), partition(place.global_shape).counts.data(), MPI_INT64_T, MPI_SUM,
                     MPI_COMM_WORLD);
  std::vector<float> mean(total.size());
  for (std::size_t j = 0; j < mean.size(); ++j) mean[j] = static_cast<float>(total[j]) / (fixed_point_one * batch);
  return mean;
}

}  // namespace

training_state make_shards() {
  training_state state;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const fb::shard place = rows_of({layers[i].rows, layers[i].columns}, own_rank());
    const std::vector<fb::bf16> zeros(place.shape.product());
    state.layers[i] = {place, zeros, zeros, zeros};
  }
  return state;
}

void initialise(training_state& state) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layer_shard& mine = state.layers[i];
    const auto initial =
        fb::defer(mine.place.global_shape, fb::kaiming_normal{1.0f, fb::fan::in}, seed, fb::stream_of(layers[i].name));
    check(fb::materialize(initial, mine.parameters, fb::within(mine.place)));
  }
}

void train_one_step(training_state& state) {
  const per_parameter<std::int64_t> own_sum = own_gradient_sum(state);
  const fb::step step{++state.finished_steps};
  for (std::size_t i = 0; i < layers.size(); ++i) {
    layer_shard& mine = state.layers[i];
    const std::vector<float> gradient = reduce_gradient(own_sum[i], mine.place);
    check(fb::adam_step(gradient, mine.parameters, mine.first_moments, mine.second_moments, optimizer, step,
                        fb::stochastic{seed, fb::stream_of(layers[i].name)}, fb::within(mine.place)));
  }
}

per_parameter<float> gather_weights(const training_state& state) {
  per_parameter<float> weights = network::zeros<float>();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const layer_shard& mine = state.layers[i];
    const partition parts(mine.place.global_shape);
    std::vector<fb::bf16> whole(weights[i].size());
    MPI_Allgatherv(mine.parameters.data(), static_cast<int>(mine.parameters.size()), MPI_UINT16_T, whole.data(),
                   parts.counts.data(), parts.starts.data(), MPI_UINT16_T, MPI_COMM_WORLD);
    check(fb::convert(whole, weights[i]));
  }
  return weights;
}
