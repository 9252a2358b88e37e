// Fully sharded data-parallel training. All ranks call each of these functions together.
#pragma once

#include "state.hpp"

/// This rank's rows of each layer, all zero.
training_state make_shards();

/// Materialises this rank's rows of the initial weights, and no others.
void initialise(training_state& state);

/// One AdamW step on the next batch, of which each rank takes a share.
void train_one_step(training_state& state);

/// The whole network's parameters, on every rank.
network::per_parameter<float> gather_weights(const training_state& state);
