#pragma once

#include <map>
#include <string>
#include <string_view>

#include "model.hpp"

namespace checkpoint {

/// For each tensor that is converted and has the bytes of an earlier one that is too, the name of the first. Such
/// tensors share a stream of random numbers, so that tied weights stay equal.
std::map<std::string, std::string> find_twins(const model& source, std::string_view data, const model& target);

}  // namespace checkpoint
