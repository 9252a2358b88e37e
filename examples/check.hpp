#pragma once

#include <cstdio>
#include <cstdlib>
#include <fewbits/status.hpp>

/// Ends the program, with the library's message, if a call failed.
inline void check(fewbits::status status) {
  if (status.ok()) return;
  std::fprintf(stderr, "error: %s", fewbits::message(status));
  if (fewbits::has_position(status))
    std::fprintf(stderr, " (index %llu)", static_cast<unsigned long long>(status.index));
  std::fputc('\n', stderr);
  std::exit(EXIT_FAILURE);
}
