#include "folder/layer_format.hpp"

#include <fmt/core.h>

#include <fewbits/weight_options.hpp>
#include <numeric>

#include "folder/config.hpp"

namespace checkpoint {
namespace {

constexpr std::int64_t nf4_block = 64;

template <class T>
layer_entry constant(const char* ending, const char* dtype, const std::vector<T>& values) {
  return {ending, make_entry(dtype, {static_cast<std::int64_t>(values.size())}), std::nullopt,
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
}

layer_entry computed(const char* ending, role holds, std::string_view dtype, const extents& shape) {
  return {ending, make_entry(dtype, shape), holds, {}};
}

std::vector<layer_entry> bitsandbytes_entries(std::int64_t rows, std::int64_t columns, const std::string& float_dtype) {
  const std::string state = fmt::format(R"({{"quant_type": "nf4", "blocksize": {}, "dtype": "{}", "shape": [{}, {}]}})",
                                        nf4_block, torch_name(float_dtype), rows, columns);
  const auto& levels = fewbits::nf4.held.levels;
  return {computed("", role::codes, "U8", {divide_up(rows * columns, 2), 1}),
          computed(".absmax", role::scales, "F32", {divide_up(rows * columns, nf4_block)}),
          constant(".quant_map", "F32", std::vector<float>(std::begin(levels), std::end(levels))),
          constant(".quant_state.bitsandbytes__nf4", "U8", std::vector<char>(state.begin(), state.end()))};
}

}  // namespace

std::int64_t layer_format::group_size(std::int64_t columns) const {
  switch (codes) {
    case coding::int4: return int4_group_size;
    case coding::nvfp4: return 16;
    case coding::mxfp4: return 32;
    case coding::nf4: return nf4_block;
    default: return columns;
  }
}

std::int64_t layer_format::rows_together(std::int64_t columns) const {
  if (codes == coding::nf4) return nf4_block / std::gcd(columns, nf4_block);
  return has_zero_points ? 8 : 1;
}

std::vector<layer_entry> entries_of(const layer_format& target, std::int64_t rows, std::int64_t columns,
                                    const std::string& float_dtype, float nvfp4_scale) {
  if (target.codes == coding::nf4) return bitsandbytes_entries(rows, columns, float_dtype);
  const extents grid{rows, columns / target.group_size(columns)};
  std::vector<layer_entry> entries;
  if (target.is_in_words()) {
    entries = {computed("_packed", role::codes, "I32", {rows, divide_up(columns * target.code_bits(), 32)}),
               constant("_shape", "I64", extents{rows, columns})};
  } else if (target.code_bits() == 4) {
    entries = {computed("_packed", role::codes, "U8", {rows, columns / 2})};
  } else {
    entries = {computed("", role::codes, target.codes == coding::int8 ? "I8" : "F8_E4M3", {rows, columns})};
  }
  // A loader casts scales to the model's type, so they are chosen in it.
  const std::string scale_dtype = target.codes == coding::nvfp4   ? "F8_E4M3"
                                  : target.codes == coding::mxfp4 ? "U8"
                                                                  : float_dtype;
  entries.push_back(computed("_scale", role::scales, scale_dtype, grid));
  if (target.has_zero_points) {
    entries.push_back(computed("_zero_point", role::zero_points, "I32", {divide_up(rows, 8), grid[1]}));
  }
  if (target.codes == coding::nvfp4) entries.push_back(constant("_global_scale", "F32", std::vector{1 / nvfp4_scale}));
  return entries;
}

std::string describe(const layer_format& target) {
  std::string text(name_of(target.codes));
  if (target.codes == coding::int4) text += fmt::format(" in groups of {}", target.int4_group_size);
  if (target.has_zero_points) text += " with zero points";
  if (target.code_bits() == 8)
    text += target.is_weights_only ? " per channel" : " per channel, and activations per token";
  return text;
}

}  // namespace checkpoint
