// Compiles the kernels of weights.hpp.
#pragma once

#include "../columns.hpp"
#include "arguments.hpp"

#define FEWBITS_FAMILY "search/all.inc"
#include "../each_target.inc"
