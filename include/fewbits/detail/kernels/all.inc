// The core kernels. They are written once, in terms of a target's operations (simd/scalar.inc), and this file is
// compiled once for each target. Each file may use the ones above it.

// clang-format off
#include "loops.inc"
#include "ars.inc"
#include "dither.inc"
#include "small_to_bf16.inc"
#include "decode.inc"
#include "encode.inc"
#include "bf16_to_small.inc"
#include "ars_to_bf16.inc"
#include "convert.inc"
#include "narrow.inc"
#include "qparams.inc"
#include "powers.inc"
#include "quantize.inc"
#include "dequantize.inc"
#include "recode.inc"
#include "ranges.inc"
#include "recipes.inc"
#include "fused.inc"
#include "errors.inc"
#include "repack.inc"
#include "transpose.inc"
#include "philox.inc"
#include "distributions.inc"
#include "update.inc"
// clang-format on
