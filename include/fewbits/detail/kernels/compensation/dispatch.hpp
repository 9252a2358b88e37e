// Compiles the kernels of error-compensated rounding.
#pragma once

#include "../search/dispatch.hpp"
#include "arguments.hpp"

#define FEWBITS_FAMILY "compensation/sweep.inc"
#include "../each_target.inc"
