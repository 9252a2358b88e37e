// A program written against the generator that version 0.2 adds. It is frozen: if it stops compiling or passing, mend
// the library.
#include <fewbits/convert.hpp>
#include <vector>

namespace fb = fewbits;

static_assert(static_cast<int>(fb::generator::ars7) == 2);

int main() {
  // Halfway between 1 and the next bf16, so an element goes up if its draw is under 8000 in hexadecimal.
  const std::vector<float> x(8, 1.00390625f);
  std::vector<fb::bf16> y(8);
  if (!fb::convert(x, y, fb::stochastic{1, 2, 24}, fb::generator::ars7).ok()) return 1;
  unsigned went_up = 0;
  for (unsigned i = 0; i < 8; ++i) went_up |= (y[i].bits & 1U) << i;
  return went_up == 0xCD ? 0 : 1;
}
