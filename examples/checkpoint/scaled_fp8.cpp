// The layout of DeepSeek's, compressed-tensors', ModelOpt's and ComfyUI's fp8: a value is its code times its scale.
#include <set>

#include "foreign.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

// Despite its name, `_scale_inv` multiplies too.
bool names_its_scale(const std::string& codes, const std::string& scale) {
  const std::string layer = module_of(codes);
  return scale == codes + "_scale" || scale == codes + "_scale_inv" ||
         (leaf_of(codes) == "weight" && (scale == layer + "scale_weight" || scale == layer + "scale"));
}

}  // namespace

std::optional<tensor> read_scaled_fp8(const bundle& found, const std::vector<tile>& declared) {
  static const std::set<std::string> scale_dtypes = {"F64", "F32", "BF16", "F16", "F8_E8M0", "U8"};
  const format* codes_format = find_fp8_format(found.codes.dtype);
  if (codes_format == nullptr || found.parameters.size() != 1) return std::nullopt;
  const auto& [scale_name, scales] = *found.parameters.begin();
  const extents& shape = found.codes.shape;
  if (!names_its_scale(found.name, scale_name) || scale_dtypes.count(scales.dtype) == 0 || shape.empty() ||
      found.codes.bytes == 0 || scales.bytes == 0) {
    return std::nullopt;
  }
  const std::optional<tiling> tiles = find_tiling(shape, scales, declared);
  if (!tiles) return std::nullopt;
  return decoded_tensor(shape, found.codes, scales,
                        scaled_codes(codes_format->code, found.codes, scales, shape.back(), *tiles));
}

}  // namespace checkpoint
