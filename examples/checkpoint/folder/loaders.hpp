// What loaders would not take.
#pragma once

#include <string>
#include <vector>

#include "folder/layer_format.hpp"
#include "folder/model_folder.hpp"
#include "plan.hpp"

namespace checkpoint {

/// Throws, saying what to do, if no loader would take the model with these `layers` in `target`. Returns a warning for
/// what only some would not.
std::vector<std::string> check_loaders_take(const model_folder& source, const std::vector<const named_tensor*>& layers,
                                            const layer_format& target, const settings& chosen);

}  // namespace checkpoint
