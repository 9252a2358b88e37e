#include "scaled_codes.hpp"

#include <algorithm>
#include <fewbits/runtime.hpp>
#include <set>

#include "codecs.hpp"

namespace checkpoint {
namespace {

namespace fb = fewbits;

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

std::optional<tiling> guess_tiling(const extents& shape, extents grid, std::int64_t usual_side) {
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

// The declared tiles that give `grid`, cut down to the matrix so that those that mean the same are one.
std::set<tile> fitting_tiles(const extents& shape, const extents& grid, const std::vector<tile>& declared) {
  std::set<tile> fitting;
  if (shape.size() < 2) return fitting;
  const std::size_t down = shape.size() - 2;
  for (const auto& [rows, columns] : declared) {
    const tile inside{std::min(rows, shape[down]), std::min(columns, shape.back())};
    extents wanted = shape;
    wanted[down] = divide_up(shape[down], inside.first);
    wanted.back() = divide_up(shape.back(), inside.second);
    if (wanted == grid) fitting.insert(inside);
  }
  return fitting;
}

// A band is a row of tiles.
std::int32_t zero_point_at(const scaled_codes& from, std::string_view data, std::int64_t band, std::int64_t column) {
  const char* stored = data.data() + from.zeros_offset;
  const std::int64_t across = divide_up(from.columns, from.tiles.columns);
  if (from.zeros == scaled_codes::zero::middle_code) return 1 << (from.code_bits - 1);
  if (from.zeros == scaled_codes::zero::int8_for_each_scale) {
    return static_cast<std::int8_t>(stored[band * across + column]);
  }
  const std::int64_t bit = band * from.code_bits;
  const auto byte = static_cast<std::uint8_t>(stored[(bit / 32 * across + column) * 4 + bit % 32 / 8]);
  return byte >> (bit % 8) & ((1 << from.code_bits) - 1);
}

}  // namespace

std::optional<tiling> find_tiling(const extents& shape, const entry& scales, const std::vector<tile>& declared) {
  const std::size_t rank = shape.size();
  const std::set<tile> fitting = fitting_tiles(shape, scales.shape, declared);
  if (fitting.size() > 1) return std::nullopt;
  if (fitting.size() == 1) return tiling{shape[rank - 2], fitting.begin()->first, fitting.begin()->second};
  // MX has e8m0 scales for blocks of 32 in each row. Everything else has tiles or groups of 128.
  const bool is_mx = dtype_bits(scales.dtype) == 8 && scales.shape.size() == rank &&
                     std::equal(shape.begin(), shape.end() - 1, scales.shape.begin()) &&
                     scales.shape.back() == divide_up(shape.back(), 32);
  return guess_tiling(shape, scales.shape, is_mx ? 32 : 128);
}

scaled_codes::scaled_codes(fb::dtype code_type, const entry& codes, const entry& scales, std::int64_t row_length,
                           tiling cut)
    : code(code_type),
      scale(scale_type(scales.dtype)),
      codes_offset(codes.offset),
      scales_offset(scales.offset),
      columns(row_length),
      row_stride(row_length),
      tiles(cut) {}

fb::status scaled_codes::operator()(std::string_view data, std::int64_t first_row, std::int64_t rows,
                                    float* out) const {
  const std::int64_t across = divide_up(columns, tiles.columns);
  const auto band_of = [&](std::int64_t row) {
    return row / tiles.matrix_rows * divide_up(tiles.matrix_rows, tiles.rows) + row % tiles.matrix_rows / tiles.rows;
  };
  const std::int64_t first_band = band_of(first_row);
  const std::int64_t count = (band_of(first_row + rows - 1) - first_band + 1) * across;
  std::vector<float> of_bands(static_cast<std::size_t>(count));
  const fb::any_view stored(scale, data.data() + scales_offset, {count}, {1}, first_band * across);
  if (const fb::status loaded = fb::runtime::convert(stored, fb::view(of_bands.data(), count)); !loaded.ok()) {
    return loaded;
  }
  for (float& each : of_bands) each = each * scale_factor / scale_divisor;

  std::vector<float> scales(static_cast<std::size_t>(rows * across));
  std::vector<std::int32_t> zero_points;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t band = band_of(first_row + row);
    std::copy_n(of_bands.data() + (band - first_band) * across, across, scales.data() + row * across);
    for (std::int64_t column = 0; zeros != zero::none && column < across; ++column) {
      zero_points.push_back(zero_point_at(*this, data, band, column));
    }
  }
  const fb::any_view codes(code, data.data() + codes_offset, {rows, columns}, {row_stride, 1}, first_row * row_stride);
  const fb::any_view zero_view = zeros == zero::none ? fb::any_view() : fb::view(zero_points.data(), rows * across);
  const fb::any_scheme scheme(fb::by_block{1, tiles.columns}, fb::view(scales.data(), rows * across), zero_view);
  return fb::runtime::dequantize(codes, fb::view(out, {rows, columns}), scheme);
}

tensor decoded_tensor(const extents& shape, const entry& codes, const entry& scales, decoder decode) {
  tensor whole = plain_tensor(codes);
  whole.shape = shape;
  whole.rows = element_count(shape) / shape.back();
  whole.parts[role::scales] = scales;
  whole.decode = std::move(decode);
  return whole;
}

}  // namespace checkpoint
