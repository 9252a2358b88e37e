// Force-included ahead of the library, to stand for a file that starts with <windows.h>.
#pragma once

#include <windows.h>

// MinGW's standard library switches these macros off and Microsoft's leaves them on. The former is not written to
// survive them, so its headers come first.
#include <cfenv>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <type_traits>
#include <utility>
#undef min
#undef max
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#define small char
