// fewbits' operations on safetensors' dtypes and on the formats of a single file. Pointers may be unaligned.
#pragma once

#include <fewbits/options.hpp>
#include <fewbits/status.hpp>
#include <optional>
#include <string_view>

#include "formats.hpp"

namespace checkpoint {

struct rounding {
  fewbits::overflow overflow;
  std::optional<fewbits::stochastic> stochastic;
};

/// The type of a safetensors dtype that holds floats or 64-bit integers, and otherwise `unknown`.
fewbits::dtype element_type(std::string_view dtype);

/// The same for scales, where `U8` holds e8m0.
inline fewbits::dtype scale_type(std::string_view dtype) { return element_type(dtype == "U8" ? "F8_E8M0" : dtype); }

/// I64 to I32, U64 to U32, or F64 to F32.
fewbits::status narrow_values(std::string_view dtype, const void* in, void* out, std::int64_t count,
                              fewbits::overflow overflow);

/// F32 or F64 to BF16 or F16, with one rounding.
fewbits::status round_values(std::string_view dtype, const void* in, std::string_view target_dtype, void* out,
                             std::int64_t count, const rounding& mode);

/// Any float dtype of whole bytes to fp32, which is exact from all but F64.
fewbits::status load_values(std::string_view dtype, const void* in, float* out, std::int64_t count,
                            fewbits::overflow overflow);

/// Whole rows of a quantized tensor. `Data` is `void` or `const void`.
template <class Data>
struct quantized_rows {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t group_size;
  Data* codes;
  Data* scales;
  Data* zero_points;
  float tensor_scale;
};

/// Chooses the scales and zero points, and writes the codes. The padding of packed rows is left as it was.
fewbits::status quantize_rows(const format& target, const float* in, const quantized_rows<void>& out);

/// The inverse of `quantize_rows`.
fewbits::status dequantize_rows(const format& source, const quantized_rows<const void>& in, float* out);

}  // namespace checkpoint
