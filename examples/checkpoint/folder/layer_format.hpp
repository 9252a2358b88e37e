// The layouts that loaders take for a quantized linear layer: compressed-tensors', and bitsandbytes' for NF4.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "model.hpp"

namespace checkpoint {

enum class coding { int8, fp8, int4, nvfp4, mxfp4, nf4 };

inline constexpr std::array<std::string_view, 6> coding_names{"int8", "fp8", "int4", "nvfp4", "mxfp4", "nf4"};

constexpr std::string_view name_of(coding codes) { return coding_names[static_cast<std::size_t>(codes)]; }

struct layer_format {
  coding codes;
  std::int64_t int4_group_size = 128;
  bool has_zero_points = false;  // for int4
  bool is_weights_only = false;  // for int8 and fp8, whose loaders otherwise quantize activations too

  /// How many elements of a row of `columns` share a scale. NF4's blocks run on into the next row.
  [[nodiscard]] std::int64_t group_size(std::int64_t columns) const;

  [[nodiscard]] int code_bits() const { return codes == coding::int8 || codes == coding::fp8 ? 8 : 4; }

  /// Whether codes are stored unsigned, in words of 32 bits.
  [[nodiscard]] bool is_in_words() const { return codes == coding::int4 || (codes == coding::int8 && is_weights_only); }

  /// The fewest rows that have their codes, scales and zero points in bytes of their own.
  [[nodiscard]] std::int64_t rows_together(std::int64_t columns) const;
};

/// One entry of a quantized layer.
struct layer_entry {
  std::string ending;  // what its name adds to the weight's
  entry array;
  std::optional<role> holds;  // if its bytes come of quantizing
  std::string bytes;          // otherwise
};

/// The entries of a matrix in a model of `float_dtype`. Offsets are left at 0.
std::vector<layer_entry> entries_of(const layer_format& target, std::int64_t rows, std::int64_t columns,
                                    const std::string& float_dtype, float nvfp4_scale);

/// The format, in words.
std::string describe(const layer_format& target);

}  // namespace checkpoint
