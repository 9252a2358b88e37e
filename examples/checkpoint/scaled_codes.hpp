// What most tools store: codes whose value is (code - zero point) * scale, with a scale for each tile of a matrix.
#pragma once

#include <fewbits/dtype.hpp>
#include <optional>
#include <vector>

#include "model.hpp"

namespace checkpoint {

/// The rows and columns that share a scale.
using tile = std::pair<std::int64_t, std::int64_t>;

/// The codes are matrices of `matrix_rows` rows, one after another. Each tile of a matrix has a scale.
struct tiling {
  std::int64_t matrix_rows;
  std::int64_t rows;
  std::int64_t columns;
};

/// How `scales` cover values of `shape`, or nothing if that is in doubt. A tile that the model's config `declared`
/// wins over a guess from the shapes.
std::optional<tiling> find_tiling(const extents& shape, const entry& scales, const std::vector<tile>& declared);

/// A `decoder`. Offsets count in the model's data.
struct scaled_codes {
  enum class zero { none, middle_code, int8_for_each_scale, words_down_columns };

  /// For rows of `row_length` values that are not padded. Scales in `U8` are e8m0.
  scaled_codes(fewbits::dtype code_type, const entry& codes, const entry& scales, std::int64_t row_length, tiling cut);

  fewbits::status operator()(std::string_view data, std::int64_t first_row, std::int64_t rows, float* out) const;

  fewbits::dtype code;
  fewbits::dtype scale;
  std::size_t codes_offset;
  std::size_t scales_offset;
  std::int64_t columns;
  std::int64_t row_stride;  // in codes
  tiling tiles;
  zero zeros = zero::none;
  int code_bits = 8;  // for `middle_code` and `words_down_columns`
  std::size_t zeros_offset = 0;
  float scale_factor = 1;
  float scale_divisor = 1;
};

/// A tensor of `shape` that `decode` gives in rows along its last dimension.
tensor decoded_tensor(const extents& shape, const entry& codes, const entry& scales, decoder decode);

}  // namespace checkpoint
