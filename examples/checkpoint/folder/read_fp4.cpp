#include <cstring>
#include <fewbits/runtime.hpp>

#include "folder/readers.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

constexpr std::int64_t mx_block = 32;
constexpr std::int64_t mx_block_bytes = 16;

bool is_e8m0(const entry& scales) { return scales.dtype == "U8" || scales.dtype == "F8_E8M0"; }

// The blocks are [experts, outputs, bands, 16]. A row, for this decoder, is a band: 32 inputs by all outputs.
struct band_decoder {
  std::size_t blocks_offset;
  std::size_t scales_offset;
  std::int64_t outputs;
  std::int64_t bands;

  fb::status operator()(std::string_view data, std::int64_t first_band, std::int64_t count, float* out) const {
    std::vector<char> codes(static_cast<std::size_t>(outputs * mx_block_bytes));
    std::vector<char> scales(static_cast<std::size_t>(outputs));
    std::vector<float> values(static_cast<std::size_t>(outputs * mx_block));
    for (std::int64_t band = first_band; band < first_band + count; ++band, out += values.size()) {
      for (std::int64_t output = 0; output < outputs; ++output) {
        const std::int64_t block = (band / bands * outputs + output) * bands + band % bands;
        std::memcpy(codes.data() + output * mx_block_bytes, data.data() + blocks_offset + block * mx_block_bytes,
                    mx_block_bytes);
        scales.data()[output] = (data.data() + scales_offset)[block];
      }
      fb::status status = fb::runtime::dequantize({fb::dtype::e2m1, codes.data(), {outputs, mx_block}},
                                                  fb::view(values.data(), {outputs, mx_block}),
                                                  fb::mx(fb::any_view(fb::dtype::e8m0fnu, scales.data(), {outputs})));
      if (!status.ok()) return status;
      status = fb::runtime::convert(fb::view(values.data(), {mx_block, outputs}, {1, mx_block}),
                                    fb::view(out, {mx_block, outputs}));
      if (!status.ok()) return status;
    }
    return {};
  }
};

}  // namespace

std::optional<tensor> read_fp4(const bundle& found, std::string_view data) {
  const bool is_model_opt = leaf_of(found.name) == "weight";
  const entry* scales = found.in_layer("weight_scale");
  const entry* tensor_scale = found.in_layer(is_model_opt ? "weight_scale_2" : "weight_global_scale");
  if ((!is_model_opt && leaf_of(found.name) != "weight_packed") || found.codes.dtype != "U8" ||
      found.codes.shape.size() != 2 || found.codes.bytes == 0 || scales == nullptr) {
    return std::nullopt;
  }
  const bool is_nvfp4 = found.parameters.size() == 2 && scales->dtype == "F8_E4M3" && tensor_scale != nullptr &&
                        tensor_scale->dtype == "F32" && tensor_scale->bytes == sizeof(float);
  const bool is_mx = found.parameters.size() == 1 && is_e8m0(*scales) && !is_model_opt;
  const extents shape{found.codes.shape[0], 2 * found.codes.shape[1]};
  const std::int64_t block = is_nvfp4 ? 16 : mx_block;
  if ((!is_nvfp4 && !is_mx) || scales->shape != extents{shape[0], divide_up(shape[1], block)}) return std::nullopt;

  scaled_codes decode(fb::dtype::e2m1, found.codes, *scales, shape[1], {shape[0], 1, block});
  if (is_nvfp4) {
    std::memcpy(is_model_opt ? &decode.scale_factor : &decode.scale_divisor, data.data() + tensor_scale->offset,
                sizeof(float));
  }
  tensor whole = decoded_tensor(shape, found.codes, *scales, decode);
  whole.layout = is_nvfp4 ? "nvfp4" : "mxfp4";
  if (is_nvfp4) whole.parts[role::tensor_scale] = *tensor_scale;
  return whole;
}

std::optional<tensor> read_gpt_oss(const bundle& found) {
  const extents& blocks = found.codes.shape;
  const std::string stem = without_ending(found.name, "_blocks");
  const auto scales = found.parameters.find(stem + "_scales");
  if (stem == found.name || found.codes.dtype != "U8" || blocks.size() != 4 || blocks[3] != mx_block_bytes ||
      found.codes.bytes == 0 || found.parameters.size() != 1 || scales == found.parameters.end() ||
      !is_e8m0(scales->second) || scales->second.shape != extents(blocks.begin(), blocks.end() - 1)) {
    return std::nullopt;
  }
  tensor whole = decoded_tensor({blocks[0], blocks[2] * mx_block, blocks[1]}, found.codes, scales->second,
                                band_decoder{found.codes.offset, scales->second.offset, blocks[1], blocks[2]});
  whole.rows = blocks[0] * blocks[2];
  whole.layout = "mxfp4";
  return whole;
}

}  // namespace checkpoint
