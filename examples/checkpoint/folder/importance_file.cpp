#include "folder/importance_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codecs.hpp"
#include "error.hpp"

namespace checkpoint {

importance_file::importance_file(const std::string& path)
    : path_(path), file_({path}), parsed_(parse_safetensors(file_.bytes(), path)) {
  constexpr std::size_t most_prefixes = 16;
  for (const auto& [name, array] : parsed_.contents.entries) {
    const std::string prefix = name.substr(0, name.find('.') + 1);
    if (prefix != prefixes_.back() && prefixes_.size() < most_prefixes) prefixes_.push_back(prefix);
  }
}

std::vector<float> importance_file::find(const std::string& weight, std::int64_t columns) const {
  for (const std::string& prefix : prefixes_) {
    const auto found = parsed_.contents.entries.find(prefix + weight);
    if (found == parsed_.contents.entries.end()) continue;
    const entry& array = found->second;
    if (array.shape != extents{columns} || (!is_model_float(array.dtype) && array.dtype != "F64")) {
      fail("'{}' has {} [{}] for '{}', which needs {} floats: is it the importance of another model?", path_,
           array.dtype, fmt::join(array.shape, ", "), weight, columns);
    }
    std::vector<float> values(static_cast<std::size_t>(columns));
    const fewbits::status loaded =
        load_values(array.dtype, parsed_.data.data() + array.offset, values.data(), columns, fewbits::overflow::error);
    const auto is_valid = [](float value) { return value >= 0 && std::isfinite(value); };
    if (!loaded.ok() || !std::all_of(values.begin(), values.end(), is_valid)) {
      fail("'{}' has an importance for '{}' that is negative, NaN or infinite", path_, weight);
    }
    return values;
  }
  return {};
}

}  // namespace checkpoint
