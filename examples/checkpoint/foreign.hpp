// Other tools' quantized tensors. Their codes and scales are separate entries, tied together only by their names.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "model.hpp"
#include "scaled_codes.hpp"

namespace checkpoint {

/// An entry of codes, and the entries that say what the codes mean.
struct bundle {
  std::string name;
  entry codes;
  std::map<std::string, entry> parameters;

  /// The parameter that has this name within the codes' layer, or null.
  [[nodiscard]] const entry* in_layer(const char* leaf) const;
};

/// Returns a whole bundle as one tensor with a decoder, or nothing unless it understands every entry.
using layout_reader = std::function<std::optional<tensor>(const bundle&)>;

/// fp8 codes times a scale for the tensor, for each channel, for each tile or for each block.
std::optional<tensor> read_scaled_fp8(const bundle& found, const std::vector<tile>& declared);

/// Makes one tensor of each bundle that `read` understands. Every other entry that means nothing by itself gets a
/// remark, under which it is left untouched. `is_shard` says that the model has other files.
void gather_foreign(model& source, const layout_reader& read, bool is_shard);

}  // namespace checkpoint
