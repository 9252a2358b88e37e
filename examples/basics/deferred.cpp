// A tensor of 2^40 random weights that is never stored: any box of it is made on demand, always the same.
#include <array>
#include <cinttypes>
#include <cstdio>
#include <fewbits/fewbits.hpp>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  constexpr int side = 1 << 20;
  const auto weight = fb::defer({side, side}, fb::normal{0.0f, 0.02f}, /*seed=*/7, fb::stream_of("mlp.up.weight"));
  std::printf("the whole would take %" PRIu64 " GiB as bf16\n", weight.bytes<fb::bf16>() >> 30);

  // The second box starts one column after the first.
  for (const int column : {1000, 1001}) {
    std::array<float, 4> box{};
    check(fb::materialize(weight, fb::view(box.data(), {1, 4}), fb::within(weight.shape, {side - 1, column})));
    std::printf("last row, from column %d: %+.5f %+.5f %+.5f %+.5f\n", column, box[0], box[1], box[2], box[3]);
  }
}

// Prints:
//   the whole would take 2048 GiB as bf16
//   last row, from column 1000: -0.01600 -0.00245 -0.00843 -0.00230
//   last row, from column 1001: -0.00245 -0.00843 -0.00230 -0.01778
