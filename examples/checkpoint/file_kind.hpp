#pragma once

#include <string_view>

namespace checkpoint {

/// For bytes that are not safetensors: what their start says that they are and what to do, or nothing.
std::string_view other_file_kind(std::string_view bytes);

}  // namespace checkpoint
