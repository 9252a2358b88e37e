#include <cstring>

#include "folder/readers.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

using fewbits::dtype;

// `weight_shape`, if it is a matrix that the words of `codes` could hold.
std::optional<extents> stated_shape(const entry* stated, const entry& codes, std::string_view data) {
  if (stated == nullptr || stated->shape != extents{2} || (stated->dtype != "I64" && stated->dtype != "I32")) {
    return std::nullopt;
  }
  extents shape(2);
  for (std::size_t d = 0; d < 2; ++d) {
    std::memcpy(&shape[d], data.data() + stated->offset + d * stated->bytes / 2, stated->bytes / 2);
  }
  const bool fits = shape[0] == codes.shape[0] && shape[1] > 0 && shape[1] <= 16 * codes.shape[1];
  return fits ? std::optional(shape) : std::nullopt;
}

// The one width of code that fills so many words, or 0. Only for short rows could several.
int packed_bits(std::int64_t columns, std::int64_t words, const std::set<std::int64_t>& declared) {
  int found = 0;
  for (int bits = 1; bits <= 8; ++bits) {
    if (divide_up(columns * bits, 32) != words || (!declared.empty() && declared.count(bits) == 0)) continue;
    if (found != 0) return 0;
    found = bits;
  }
  return found;
}

bool add_zero_points(scaled_codes& decode, const entry& zero_points, const entry& scales, bool is_packed) {
  decode.zeros_offset = zero_points.offset;
  if (!is_packed) {
    decode.zeros = scaled_codes::zero::int8_for_each_scale;
    return zero_points.dtype == "I8" && zero_points.shape == scales.shape;
  }
  decode.zeros = scaled_codes::zero::words_down_columns;
  return zero_points.dtype == "I32" && scales.shape.size() == 2 &&
         zero_points.shape == extents{divide_up(scales.shape[0] * decode.code_bits, 32), scales.shape[1]};
}

}  // namespace

std::optional<tensor> read_integers(const bundle& found, std::string_view data, const declared_layouts& declared) {
  const bool is_packed = leaf_of(found.name) == "weight_packed" && found.codes.dtype == "I32";
  const bool is_plain = leaf_of(found.name) == "weight" && found.codes.dtype == "I8";
  const entry* scales = found.in_layer("weight_scale");
  const entry* zero_points = found.in_layer("weight_zero_point");
  const std::size_t known = (is_packed ? 2U : 1U) + (zero_points != nullptr ? 1U : 0U);
  if ((!is_packed && !is_plain) || found.codes.shape.size() != 2 || found.codes.bytes == 0 || scales == nullptr ||
      scales->bytes == 0 || !is_model_float(scales->dtype) || found.parameters.size() != known) {
    return std::nullopt;
  }
  const std::optional<extents> shape =
      is_packed ? stated_shape(found.in_layer("weight_shape"), found.codes, data) : found.codes.shape;
  const std::optional<tiling> tiles = shape ? find_tiling(*shape, *scales, declared.tiles) : std::nullopt;
  if (!tiles) return std::nullopt;

  scaled_codes decode(dtype::int8, found.codes, *scales, shape->back(), *tiles);
  if (is_packed) {
    const int bits = packed_bits(shape->back(), found.codes.shape[1], declared.code_bits);
    if (bits != 2 && bits != 4 && bits != 8) return std::nullopt;
    decode.code = bits == 2 ? dtype::uint2 : bits == 4 ? dtype::uint4 : dtype::uint8;
    decode.code_bits = bits;
    decode.row_stride = found.codes.shape[1] * 32 / bits;
    decode.zeros = scaled_codes::zero::middle_code;
  }
  if (zero_points != nullptr && !add_zero_points(decode, *zero_points, *scales, is_packed)) return std::nullopt;
  tensor whole = decoded_tensor(*shape, found.codes, *scales, decode);
  whole.layout = decode.code_bits == 2 ? "int2" : decode.code_bits == 4 ? "int4" : "int8";
  if (zero_points != nullptr) whole.parts[role::zero_points] = *zero_points;
  return whole;
}

}  // namespace checkpoint
