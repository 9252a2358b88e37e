// 64-bit indices for a back end that has only 32-bit tensors, and its results back again.
#include <cinttypes>
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  std::vector<std::int64_t> ends{3, -7, INT64_MAX};  // the last is a slice's "to the end"
  std::vector<std::int32_t> narrow(ends.size());

  const fb::status refused = fb::narrow(ends, narrow);
  if (!refused.ok()) std::printf("element %" PRIu64 ": %s\n", refused.index, fb::message(refused));

  // An output at the input's address means in place.
  const fb::view front(reinterpret_cast<std::int32_t*>(ends.data()), ends.size());
  check(fb::narrow(ends, front, fb::overflow::saturate));
  check(fb::widen(front, ends));
  std::printf("saturated and widened: %" PRId64 " %" PRId64 " %" PRId64 "\n", ends[0], ends[1], ends[2]);
}

// Prints:
//   element 2: overflow: a value is out of range for the output type
//   saturated and widened: 3 -7 2147483647
