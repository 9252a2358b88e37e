#pragma once

#include <string>
#include <string_view>

namespace checkpoint {

/// For bytes that are not safetensors: what their start says that they are and what to do, or nothing.
std::string_view other_file_kind(std::string_view bytes);

/// Whether a file is named like model-00001-of-00004.safetensors.
bool is_named_as_shard(const std::string& file_name);

}  // namespace checkpoint
