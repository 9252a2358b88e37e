// Compiles the kernels that give each group a lane of its own.
#pragma once

#include "dispatch.hpp"

#define FEWBITS_FAMILY "columns.inc"
#include "each_target.inc"
