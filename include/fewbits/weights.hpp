// More ways to quantize weights, for the operations of fewbits.hpp: signed peaks, searched scales, float zero points,
// offsets and code books. weight_options.hpp has their contracts. fewbits.hpp leaves this out, so that other programs
// do not compile it.
#pragma once

#include "detail/plan/search.hpp"
#include "qparams.hpp"
#include "quantize.hpp"
