// What the two halves of the checksum program share. With C's names, since clang-cl's half is linked with MinGW's.
#pragma once

#include <cstddef>
#include <fewbits/isa.hpp>
#include <fewbits/status.hpp>

namespace checksum {

/// Calls every operation on fixed inputs with `set`, and passes each result to `record`.
extern "C" void run_operations(fewbits::isa set);

/// Takes the result of one call. It is an error if `result.code` is not `expected`.
extern "C" void record(const char* name, fewbits::status result, fewbits::errc expected, const void* output,
                       std::size_t bytes);

/// The same for value.hpp, which may raise exception flags.
extern "C" void record_values(const char* name, const void* output, std::size_t bytes);

}  // namespace checksum
