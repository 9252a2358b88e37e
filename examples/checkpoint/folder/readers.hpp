// The layouts that are decoded in a folder, beside `read_scaled_fp8`. Each is as a `layout_reader`; `data` is the
// model's, from which some read a shape or a scale.
#pragma once

#include <string_view>

#include "folder/config.hpp"
#include "foreign.hpp"

namespace checkpoint {

/// compressed-tensors' int-quantized and pack-quantized: int8 as it is, or 2, 4 or 8 bits in words of 32.
std::optional<tensor> read_integers(const bundle& found, std::string_view data, const declared_layouts& declared);

/// NVFP4 as compressed-tensors and ModelOpt store it, and compressed-tensors' MXFP4.
std::optional<tensor> read_fp4(const bundle& found, std::string_view data);

/// gpt-oss's experts in MXFP4. Their matrices come out transposed, as the model has them in floats.
std::optional<tensor> read_gpt_oss(const bundle& found);

/// bitsandbytes' NF4 and FP4, with or without double quantization.
std::optional<tensor> read_bitsandbytes(const bundle& found, std::string_view data);

}  // namespace checkpoint
