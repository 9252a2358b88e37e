#include <algorithm>
#include <fewbits/shard.hpp>
#include <vector>

#include "arguments.hpp"

namespace shim {

/// Writes to `rows` the offsets and shape of the shard that `rank` holds, then the offsets, local offsets and shape of
/// at most `capacity` of its boxes. `placements` has a (dimension, split factor) pair for each dimension of the mesh; a
/// factor of 0 replicates.
extern "C" const char* shim_boxes(const std::int64_t* shape, std::int64_t tensor_rank, const std::int64_t* mesh,
                                  const std::int64_t (*placements)[2], std::int64_t mesh_rank, std::int64_t rank,
                                  std::int64_t* rows, std::uint64_t capacity, std::uint64_t& box_count) {
  std::vector<fb::placement> list;
  for (std::int64_t m = 0; m < mesh_rank; ++m) {
    const auto [dimension, factor] = placements[m];
    list.push_back(factor == 0   ? fb::placement::replicate()
                   : factor == 1 ? fb::placement::shard(dimension)
                                 : fb::placement::strided_shard(dimension, factor));
  }
  fb::shard piece;
  const fb::status outcome =
      fb::find_shard(fb::dims::from(shape, tensor_rank), fb::dims::from(mesh, mesh_rank), list, rank, piece);
  if (!outcome.ok()) return explain(outcome);
  box_count = piece.box_count;
  const auto write = [&rows](const fb::dims& numbers) { rows = std::copy(numbers.begin(), numbers.end(), rows); };
  write(piece.offsets);
  write(piece.shape);
  for (std::uint64_t i = 0; i < std::min(box_count, capacity); ++i) {
    const fb::box part = fb::box_of(piece, i);
    write(part.offsets);
    write(part.local_offsets);
    write(part.shape);
  }
  return nullptr;
}

}  // namespace shim
