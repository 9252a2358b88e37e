// A model's JSON files, which people edit and Python writes.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "json_text.hpp"

namespace checkpoint {

/// Reads an object from UTF-8, or from UTF-16 with a byte order mark. Python's `Infinity` and `NaN` may stand for
/// numbers. Throws, naming the file and the cause, on anything else, and on more than `most_bytes`.
nlohmann::json read_json_file(const std::string& path, std::size_t most_bytes, const json_limits& limits);

/// UTF-8 text for something that was read so, as Transformers saves it: keys in order, indented by two.
std::string json_file_text(const nlohmann::json& object);

}  // namespace checkpoint
