// Compiles the kernel that swizzles scales.
#pragma once

#include "dispatch.hpp"

#define FEWBITS_FAMILY "swizzle.inc"
#include "each_target.inc"
