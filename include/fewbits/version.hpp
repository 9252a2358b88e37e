// The library's version. The CMake package reads it from here.
#pragma once

#define FEWBITS_VERSION_MAJOR 0
#define FEWBITS_VERSION_MINOR 3
#define FEWBITS_VERSION_PATCH 0

/// One number for `#if`: 10000 * major + 100 * minor + patch.
#define FEWBITS_VERSION (FEWBITS_VERSION_MAJOR * 10000 + FEWBITS_VERSION_MINOR * 100 + FEWBITS_VERSION_PATCH)
