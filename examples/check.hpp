#pragma once

#include <cstdio>
#include <cstdlib>
#include <fewbits/status.hpp>

/// Ends the program, with the library's message, if a call failed.
inline void check(fewbits::status status) {
  if (status.ok()) return;
  std::fprintf(stderr, "error: %s (index %llu)\n", fewbits::message(status),
               static_cast<unsigned long long>(status.index));
  std::exit(EXIT_FAILURE);
}
