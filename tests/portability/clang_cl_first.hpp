// Force-included, so that clang-cl can use MinGW's standard library, and the library still sees no GNU compiler.
#pragma once

#include <atomic>
#include <cassert>
#include <cfenv>
#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>
#undef __GNUC__

// MinGW declares it otherwise than clang's <intrin.h> does.
#undef _setjmp
#define _setjmp unused_setjmp
