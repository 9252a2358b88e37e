#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "folder/layer_format.hpp"

namespace checkpoint {

/// What tells a loader that every linear layer but the `kept` ones is in this format. Both lists name layers, not
/// their weights.
nlohmann::json quantization_config(const layer_format& target, const std::string& float_dtype,
                                   std::vector<std::string> quantized, const std::vector<std::string>& kept);

}  // namespace checkpoint
