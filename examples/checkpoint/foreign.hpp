// Other tools' quantized tensors. Their codes and scales are separate entries, tied together only by their names.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "model.hpp"

namespace checkpoint {

/// An entry of codes, and the entries that say what the codes mean.
struct bundle {
  std::string name;
  entry codes;
  std::map<std::string, entry> parameters;
};

// A layout is a function in a file of its own, and a line in foreign.cpp. It returns the whole bundle as one tensor
// with a decoder, or nothing unless it understands every entry.

/// fp8 codes times a scale for the tensor, for each channel, for each tile or for each block.
std::optional<tensor> read_scaled_fp8(const bundle& found);

/// Makes one tensor of each bundle that a layout reads, unless one of its entries `is_kept`. Every other entry that
/// means nothing by itself gets a remark, under which it is left untouched. `is_shard` says that the model has other
/// files.
void gather_foreign(model& source, const std::function<bool(const std::string&)>& is_kept, bool is_shard);

}  // namespace checkpoint
