#pragma once

#include <string>

namespace checkpoint {

/// The bytes of a safetensors file: one small transformer block with random weights, the same every time.
std::string builtin_model();

}  // namespace checkpoint
