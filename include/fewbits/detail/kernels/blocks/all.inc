// The kernels of the block formats. Each file may use the ones above it.

// clang-format off
#include "levels.inc"
#include "ggml_fits.inc"
#include "ggml_chains.inc"
#include "ggml_multiples.inc"
#include "weighted_fits.inc"
#include "weighted_multiples.inc"
#include "decode.inc"
#include "encode.inc"
// clang-format on
