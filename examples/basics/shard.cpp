// Four ranks round their own columns of a matrix, without talking, and get the bits of one call on the whole.
#include <cstdint>
#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

#include "check.hpp"

namespace fb = fewbits;

int main() {
  constexpr int rows = 100;
  constexpr int columns = 9;
  const std::vector<float> matrix(std::size_t{rows} * columns, 1.00390625f);  // halfway between two bf16 numbers
  const fb::stochastic rng{/*seed=*/42};
  std::vector<fb::bf16> whole(matrix.size());
  check(fb::convert(matrix, whole, rng));

  for (int rank = 0; rank < 4; ++rank) {
    fb::shard mine;
    check(fb::find_shard({rows, columns}, /*mesh=*/{4}, {fb::placement::shard(1)}, rank, mine));
    std::vector<fb::bf16> local(mine.shape.product());
    const fb::view slice(matrix.data(), mine.shape, /*strides=*/{columns, 1}, /*first=*/mine.offsets[1]);
    check(fb::convert(slice, local, rng, fb::within(mine)));

    const auto width = static_cast<std::size_t>(mine.shape[1]);
    const auto first = static_cast<std::size_t>(mine.offsets[1]);
    std::size_t same = 0;
    for (std::size_t i = 0; i < local.size(); ++i) {
      if (local[i].bits == whole[i / width * columns + first + i % width].bits) ++same;
    }
    std::printf("rank %d: %zu columns from %zu, %zu of %zu elements agree\n", rank, width, first, same, local.size());
  }
}

// Prints:
//   rank 0: 3 columns from 0, 300 of 300 elements agree
//   rank 1: 3 columns from 3, 300 of 300 elements agree
//   rank 2: 3 columns from 6, 300 of 300 elements agree
//   rank 3: 0 columns from 9, 0 of 0 elements agree
