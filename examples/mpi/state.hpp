// What one rank holds of a training run, and the file in which all ranks keep it.
#pragma once

#include <array>
#include <cstdint>
#include <fewbits/shard.hpp>
#include <fewbits/types.hpp>
#include <string>
#include <vector>

#include "network.hpp"

/// One rank's rows of a layer.
struct layer_shard {
  fewbits::shard place;
  std::vector<fewbits::bf16> parameters;
  std::vector<fewbits::bf16> first_moments;
  std::vector<fewbits::bf16> second_moments;
};

/// There is no generator state: the noise follows from the step, and from where an element is in its layer.
struct training_state {
  std::uint64_t finished_steps = 0;
  std::array<layer_shard, network::layers.size()> layers;
};

/// All ranks call this together, and each writes its own rows. The file is replaced only once it is whole.
/// On failure, every rank throws std::runtime_error.
void save(const training_state& state, const std::string& path);

/// Fills shards that already have their places and sizes, whatever number of ranks saved the file. Fails as `save`
/// does.
void load(training_state& state, const std::string& path);
