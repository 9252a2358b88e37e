// The layout of DeepSeek's, compressed-tensors', ModelOpt's and ComfyUI's fp8: a value is its code times its scale.
#include <algorithm>
#include <set>
#include <vector>

#include "codecs.hpp"
#include "foreign.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

// The codes are matrices of `matrix_rows` rows, one after another. Each tile of a matrix has a scale.
struct tiling {
  std::int64_t matrix_rows;
  std::int64_t rows;
  std::int64_t columns;
};

// Despite its name, `_scale_inv` multiplies too.
bool names_its_scale(const std::string& codes, const std::string& scale) {
  const std::string layer = module_of(codes);
  return scale == codes + "_scale" || scale == codes + "_scale_inv" ||
         (leaf_of(codes) == "weight" && (scale == layer + "scale_weight" || scale == layer + "scale"));
}

// The side that cuts `length` into `count` tiles, or 0 if that is in doubt. The file does not say, and several sides
// give one count if the last tile may be short. The usual side wins, then an even cut that no power of two rivals.
std::int64_t tile_side(std::int64_t length, std::int64_t count, std::int64_t usual) {
  if (count > 1 && divide_up(length, usual) == count) return usual;
  if (length % count != 0) return 0;
  const std::int64_t even = length / count;
  std::int64_t power = 16;
  while (power < even) power *= 2;
  const bool has_rival = count > 1 && power != even && divide_up(length, power) == count;
  return has_rival ? 0 : even;
}

std::optional<tiling> find_tiling(const extents& shape, extents grid, std::int64_t usual_side) {
  const std::int64_t columns = shape.back();
  const std::int64_t rows = element_count(shape) / columns;
  const extents given = grid;
  while (!grid.empty() && grid.back() == 1) grid.pop_back();
  // One scale for the tensor, or for each index of its first dimensions.
  if (grid.size() < shape.size() && std::equal(grid.begin(), grid.end(), shape.begin())) {
    return tiling{rows, rows / element_count(grid), columns};
  }
  if (given.size() != shape.size()) return std::nullopt;
  const std::size_t down = shape.size() < 2 ? 0 : shape.size() - 2;
  if (!std::equal(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(down), given.begin())) return std::nullopt;
  const std::int64_t matrix_rows = shape.size() < 2 ? 1 : shape[down];
  const tiling tiles{matrix_rows, shape.size() < 2 ? 1 : tile_side(matrix_rows, given[down], usual_side),
                     tile_side(columns, given.back(), usual_side)};
  if (tiles.rows == 0 || tiles.columns == 0) return std::nullopt;
  // Tiles are square, or one row or column. Any other shape more likely means scales that are stored transposed.
  const std::int64_t side = std::max(tiles.rows, tiles.columns);
  const bool is_square = std::min(side, matrix_rows) == tiles.rows && std::min(side, columns) == tiles.columns;
  return is_square || tiles.rows == 1 || tiles.columns == 1 ? std::optional(tiles) : std::nullopt;
}

struct tile_decoder {
  const format* codes_format;
  entry codes;
  entry scales;
  tiling tiles;

  fewbits::status operator()(std::string_view data, std::int64_t first_row, std::int64_t rows, float* out) const {
    const std::int64_t columns = codes.shape.back();
    const std::int64_t across = divide_up(columns, tiles.columns);
    const auto band_of = [&](std::int64_t row) {
      return row / tiles.matrix_rows * divide_up(tiles.matrix_rows, tiles.rows) + row % tiles.matrix_rows / tiles.rows;
    };
    const std::int64_t first_band = band_of(first_row);
    std::vector<float> of_bands(static_cast<std::size_t>((band_of(first_row + rows - 1) - first_band + 1) * across));
    const char* stored = data.data() + scales.offset + first_band * across * dtype_bits(scales.dtype) / 8;
    const fewbits::status loaded =
        load_values(scales.dtype == "U8" ? "F8_E8M0" : scales.dtype.c_str(), stored, of_bands.data(),
                    static_cast<std::int64_t>(of_bands.size()), fewbits::overflow::unchecked);
    if (!loaded.ok()) return loaded;
    std::vector<float> of_rows(static_cast<std::size_t>(rows * across));
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(of_bands.data() + (band_of(first_row + row) - first_band) * across, across,
                  of_rows.data() + row * across);
    }
    return dequantize_rows(
        *codes_format,
        {rows, columns, tiles.columns, data.data() + codes.offset + first_row * columns, of_rows.data(), nullptr, 1},
        out);
  }
};

}  // namespace

std::optional<tensor> read_scaled_fp8(const bundle& found) {
  static const std::set<std::string> scale_dtypes = {"F64", "F32", "BF16", "F16", "F8_E8M0", "U8"};
  const format* codes_format = find_fp8_format(found.codes.dtype);
  if (codes_format == nullptr || found.parameters.size() != 1) return std::nullopt;
  const auto& [scale_name, scales] = *found.parameters.begin();
  const extents& shape = found.codes.shape;
  if (!names_its_scale(found.name, scale_name) || scale_dtypes.count(scales.dtype) == 0 || shape.empty() ||
      found.codes.bytes == 0 || scales.bytes == 0) {
    return std::nullopt;
  }
  // MX has e8m0 scales for blocks of 32 in each row. Everything else has tiles or groups of 128.
  const std::size_t rank = shape.size();
  const bool is_mx = dtype_bits(scales.dtype) == 8 && scales.shape.size() == rank &&
                     std::equal(shape.begin(), shape.end() - 1, scales.shape.begin()) &&
                     scales.shape.back() == divide_up(shape.back(), 32);
  const std::optional<tiling> tiles = find_tiling(shape, scales.shape, is_mx ? 32 : 128);
  if (!tiles) return std::nullopt;
  tensor whole = plain_tensor(found.codes);
  whole.rows = element_count(shape) / shape.back();
  whole.parts[role::scales] = scales;
  whole.decode = tile_decoder{codes_format, found.codes, scales, *tiles};
  return whole;
}

}  // namespace checkpoint
