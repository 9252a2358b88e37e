// The kernels of weights.hpp: its other mappings, the group statistics and the scale search. Each file may use the ones
// above it. A "step" in these files is the distance between two codes, which is the scale.

// clang-format off
#include "mappings.inc"
#include "choices.inc"
#include "candidates.inc"
#include "errors.inc"
// clang-format on
