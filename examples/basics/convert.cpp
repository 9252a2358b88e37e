// A sum kept in bf16 stalls under nearest rounding, once each term is under half the gap to the next bf16 number.
// Stochastic rounding goes up just often enough to be right on average.
#include <cstdint>
#include <cstdio>
#include <fewbits/fewbits.hpp>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  constexpr float term = 0.01f;
  fb::bf16 nearest{};
  fb::bf16 stochastic{};
  std::printf("%6s %8s %8s %11s\n", "terms", "exact", "nearest", "stochastic");
  for (std::uint64_t count = 1; count <= 10000; ++count) {
    nearest = fb::to_bf16(fb::to_float(nearest) + term);

    // The noise is a pure function of seed, stream and offset: each rounding needs an offset of its own.
    const float sum = fb::to_float(stochastic) + term;
    check(fb::convert(fb::view(&sum, 1), fb::view(&stochastic, 1), fb::stochastic{/*seed=*/1, /*stream=*/0, count}));

    if (count % 2500 == 0) {
      const double exact = term * static_cast<double>(count);
      std::printf("%6d %8.2f %8.2f %11.2f\n", static_cast<int>(count), exact, fb::to_float(nearest),
                  fb::to_float(stochastic));
    }
  }
}

// Prints:
//    terms    exact  nearest  stochastic
//     2500    25.00     4.00       22.62
//     5000    50.00     4.00       47.50
//     7500    75.00     4.00       75.00
//    10000   100.00     4.00       93.00
