// What a tensor is for, by the names that Transformers' architectures use. A file does not say which are linear layers.
#pragma once

#include <string>
#include <vector>

#include "safetensors.hpp"

namespace checkpoint {

enum class layer_kind { linear, embedding, head, router, norm, fragile, expert_stack, other };

layer_kind kind_of(const std::string& name, const extents& shape);

/// A word for the table, or nothing.
std::string_view label_of(layer_kind kind);

/// "a.b" of "a.b.weight".
std::string layer_of(const std::string& weight);

/// The name with `*` for each index, as in "layers.*.mlp.weight". It is a pattern for `--keep`.
std::string name_without_indices(const std::string& name);

/// The weights that a loader would join into one matrix with this one if they exist, itself included.
std::vector<std::string> fused_with(const std::string& weight);

/// The last words of output heads.
const std::vector<std::string>& head_names();

}  // namespace checkpoint
