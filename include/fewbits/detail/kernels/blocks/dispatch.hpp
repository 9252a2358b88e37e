// Compiles the kernels of the block formats.
#pragma once

#include "../columns.hpp"
#include "arguments.hpp"

#define FEWBITS_FAMILY "blocks/all.inc"
#include "../each_target.inc"
