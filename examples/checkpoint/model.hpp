// A checkpoint as its user sees it: a quantized tensor is one thing, though the file holds it as several entries.
// The metadata that ties those together is a released format, described in docs/checkpoints.md.
#pragma once

#include <fewbits/status.hpp>
#include <functional>
#include <map>
#include <string>

#include "formats.hpp"
#include "remarks.hpp"
#include "safetensors.hpp"

namespace checkpoint {

inline constexpr const char* version_key = "fewbits.format_version";
inline constexpr const char* quantized_key = "fewbits.quantized";

/// The arrays that a tensor can have. All tensors have `codes`, which for a plain one are its values.
enum class role { codes, scales, zero_points, tensor_scale };

/// Writes some rows of another tool's tensor, whose parts lie in `data`, as fp32.
using decoder =
    std::function<fewbits::status(std::string_view data, std::int64_t first_row, std::int64_t rows, float* out)>;

struct tensor {
  extents shape;
  const format* quantized = nullptr;  // if it is in one of our formats
  std::int64_t rows = 0;              // if it has scales: a product of the first dimensions
  std::int64_t group_size = 0;
  std::map<role, entry> parts;
  decoder decode;  // if it is in another tool's layout
  remark note = remark::none;
  const char* layout = nullptr;  // that layout's name, if the dtype of its codes does not say
};

struct model {
  string_map metadata;  // without the keys above
  std::map<std::string, tensor> tensors;
};

using named_tensor = decltype(model::tensors)::value_type;

/// A tensor that is just one entry.
tensor plain_tensor(const entry& values);

/// The parts that `target` needs for `shape`, which has elements and a rank of 2 or more. Offsets are left at 0.
tensor quantized_tensor(const format& target, const extents& shape, std::int64_t rows, std::int64_t chosen_group_size);

/// Whether a tensor is codes with scales, which can be decoded.
inline bool is_coded(const tensor& stored) { return stored.decode || stored.quantized != nullptr; }

/// The dtype of a tensor's values or codes.
const std::string& dtype_of(const tensor& stored);

/// The bytes of all of a tensor's parts.
std::size_t stored_bytes(const tensor& stored);

/// Groups a file's entries into tensors. Throws on another format version, or metadata that contradicts the entries.
model read_model(header contents);

/// The inverse: gives every part a name that is free and an offset, and returns the header that says so, in the
/// oldest format version that can.
header lay_out(model& target);

}  // namespace checkpoint
