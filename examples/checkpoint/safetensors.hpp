// The safetensors container: an 8-byte little-endian length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

/// The format's own limit.
inline constexpr std::size_t max_header_bytes = 100'000'000;

using extents = std::vector<std::int64_t>;
using string_map = std::map<std::string, std::string>;

/// One array of a file. `offset` counts from the end of the header.
struct entry {
  std::string dtype;
  extents shape;
  std::size_t bytes = 0;
  std::size_t offset = 0;
};

/// What a file says of itself.
struct header {
  string_map metadata;
  std::map<std::string, entry> entries;
};

/// A file in memory. `data`, all that follows the header, points into the caller's bytes and may be unaligned.
struct safetensors_file {
  header contents;
  std::string_view data;
};

/// Bits per element, or 0 for a dtype that is newer than this program.
int dtype_bits(std::string_view dtype);

/// Whether a model can be built in this dtype: F32, F16 or BF16.
constexpr bool is_model_float(std::string_view dtype) { return dtype == "F32" || dtype == "F16" || dtype == "BF16"; }

/// The product of the extents. Throws if it needs more than 56 bits, so that a count of bits cannot overflow.
std::int64_t element_count(const extents& shape);

/// An entry of the size that its shape and its dtype, a known one, call for.
entry make_entry(std::string_view dtype, const extents& shape);

/// Parses and checks a whole file: the entries must cover the data exactly, each with the size that it declares.
safetensors_file parse_safetensors(std::string_view file);

/// The same, with `path` in its errors.
safetensors_file parse_safetensors(std::string_view file, const std::string& path);

/// Gives each entry an offset, the widest dtypes first so that all are aligned.
void assign_offsets(header& contents);

/// How many JSON values an entry adds to a header.
std::size_t header_values(const entry& array);

/// Throws if a header with so many values could not be read back.
void check_header_values(std::size_t count);

/// The bytes that precede the data, a multiple of 8. Throws if they would pass a limit of the reader.
std::string serialize_header(const header& contents);

}  // namespace checkpoint
