#pragma once

#include <string>
#include <vector>

#include "convert_tensor.hpp"
#include "folder/layer_format.hpp"

namespace checkpoint {

/// What becomes of a linear layer.
struct layer_target {
  const layer_format& format;
  const tensor& stored;  // the parts that `entries_of` lists, at their offsets
  float nvfp4_scale;
  std::vector<float> importance;  // of each column; none for the plain rule
};

/// As `convert_tensor`, for a matrix whose rows the format's groups divide.
outcome quantize_layer(const std::string& name, const tensor& source, std::string_view data, const layer_target& target,
                       fewbits::overflow overflow, const sinks& out, portion share);

}  // namespace checkpoint
