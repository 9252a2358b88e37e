// Compiles the kernels that only runtime.hpp needs.
#pragma once

#include "dispatch.hpp"

#define FEWBITS_FAMILY "staging.inc"
#include "each_target.inc"
