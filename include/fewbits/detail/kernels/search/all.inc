// The kernels of weights.hpp. Each file may use the ones above it.

// clang-format off
#include "mappings.inc"
#include "choices.inc"
#include "candidates.inc"
#include "errors.inc"
// clang-format on
