#pragma once

#include <cstdio>
#include <cstdlib>

/// Stops the fuzzer, which then saves the input. Unlike `assert`, no build flag turns it off.
#define FUZZ_REQUIRE(condition) \
  ((condition) ? void() : (std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), std::abort()))
