// Compiles the kernels of weights.hpp.
#pragma once

#include "../columns.hpp"
#include "arguments.hpp"

#define FEWBITS_FAMILY "survey/all.inc"
#include "../each_layer.inc"
