// Compiles the kernels that only runtime.hpp needs.
#pragma once

#include "dispatch.hpp"

#define FEWBITS_FAMILY "bridges.inc"
#include "each_layer.inc"
