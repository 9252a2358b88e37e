// Which part of a tensor each rank of a mesh holds, by the rule of PyTorch's DTensor.
#pragma once

#include "detail/describe/tensors.hpp"
#include "detail/traits/cuts.hpp"
#include "options.hpp"

namespace fewbits {

/// What one dimension of a mesh does with a tensor. Negative tensor dimensions count from the last.
struct placement {
  enum class kind { replicate, shard, partial };

  kind how = kind::replicate;
  std::int64_t dimension = 0;
  std::int64_t factor = 1;

  /// Every rank holds all of it.
  FEWBITS_MEMBER static constexpr placement replicate() { return {kind::replicate, 0, 1}; }

  /// Each rank holds the next `ceil(length / ranks)` indices along `along`, while they last.
  FEWBITS_MEMBER static constexpr placement shard(std::int64_t along) { return {kind::shard, along, 1}; }

  /// Cuts `along` into `pieces`, shards each, and gives a rank its part of every piece.
  FEWBITS_MEMBER static constexpr placement strided_shard(std::int64_t along, std::int64_t pieces) {
    return {kind::shard, along, pieces};
  }

  /// Each rank holds a term of a sum. That cannot be rounded or initialised, so `find_shard` refuses it.
  FEWBITS_MEMBER static constexpr placement partial() { return {kind::partial, 0, 1}; }
};

namespace detail {

/// A braced list or a container of placements.
struct placement_list {
  placement items[max_rank] = {};
  std::size_t size = 0;

  template <class... Items, std::enable_if_t<(std::is_same_v<Items, placement> && ...), int> = 0>
  FEWBITS_MEMBER placement_list(Items... given) {
    (add(given), ...);
  }

  template <class Container, std::enable_if_t<!std::is_same_v<Container, placement>, int> = 0>
  FEWBITS_MEMBER placement_list(const Container& given) {
    for (const placement& item : given) add(item);
  }

  FEWBITS_MEMBER void add(placement item) {
    if (size < max_rank) items[size] = item;
    ++size;
  }
};

}  // namespace detail

/// One rank's part of a tensor. If it is at most one box, `within(piece)` places it.
struct shard {
  dims global_shape;
  dims shape;                   ///< Of the rank's local tensor.
  dims offsets;                 ///< Of its first element; the global length along a dimension in which it is empty.
  std::uint64_t box_count = 0;  ///< 0 if it is empty. Only strided shards can have more than 1.
  detail::cut_list cuts{};

  FEWBITS_MEMBER shard() = default;
};

/// Elements of a shard that form a box in the global tensor too. `within(part)` places it.
struct box {
  dims global_shape;
  dims shape;
  dims offsets;        ///< In the global tensor.
  dims local_offsets;  ///< In the rank's local tensor.
  std::uint64_t box_count = 1;
};

namespace detail {
namespace {

inline status check_mesh(const dims& mesh, const placement_list& placements, i64 tensor_rank, i64 rank) {
  if (mesh.size() > max_rank) return errc::rank_too_large;
  for (const i64 length : mesh) {
    if (length < 1) return errc::invalid_mesh;
  }
  u64 ranks = 0;
  FEWBITS_TRY(check_shape(mesh, ranks));
  if (placements.size != mesh.size()) return errc::placement_count;
  for (std::size_t m = 0; m < placements.size; ++m) {
    const placement& item = placements.items[m];
    if (item.how == placement::kind::partial) return errc::partial_placement;
    const bool is_valid_shard = item.how == placement::kind::shard && item.factor >= 1 &&
                                item.dimension >= -tensor_rank && item.dimension < tensor_rank;
    if (item.how != placement::kind::replicate && !is_valid_shard) return errc::invalid_placement;
  }
  return static_cast<u64>(rank) < ranks ? errc::ok : errc::rank_outside_mesh;
}

}  // namespace
}  // namespace detail

/// Sets `result` to what `rank` holds. There is one placement for each dimension of `mesh`, applied left to right, and
/// ranks are row-major over the mesh. An error leaves `result` as it was.
static inline status find_shard(const dims& global_shape, const dims& mesh, const detail::placement_list& placements,
                                std::int64_t rank, shard& result) {
  std::uint64_t count = 0;
  FEWBITS_TRY(detail::check_shape(global_shape, count, UINT64_MAX));
  const auto tensor_rank = static_cast<std::int64_t>(global_shape.size());
  FEWBITS_TRY(detail::check_mesh(mesh, placements, tensor_rank, rank));
  shard piece;
  piece.global_shape = piece.shape = piece.offsets = global_shape;
  auto inner_ranks = static_cast<std::int64_t>(mesh.product());
  for (std::size_t m = 0; m < mesh.size(); ++m) {
    const placement& item = placements.items[m];
    inner_ranks /= mesh[m];
    if (item.how == placement::kind::replicate) continue;
    const std::int64_t d = item.dimension < 0 ? item.dimension + tensor_rank : item.dimension;
    const detail::cut made = detail::make_cut(d, piece.shape[d], item.factor, mesh[m], rank / inner_ranks % mesh[m]);
    piece.cuts.items[piece.cuts.size++] = made;
    piece.shape[d] = made.pieces * made.kept + made.last_kept;
  }
  piece.box_count = 1;
  for (std::int64_t d = 0; d < tensor_rank; ++d) {
    if (piece.shape[d] == 0) {
      piece.box_count = 0;
      continue;
    }
    const detail::held_indices held(piece.cuts, d, piece.shape[d]);
    piece.offsets[d] = held.global_index(0);
    piece.box_count *= held.interval_count();
  }
  result = piece;
  return {};
}

/// Box `index` of a shard, in row-major order. From `box_count` on, it is empty. The time grows with the logarithm of
/// the shard's size, unless three strided placements cut one dimension.
static inline box box_of(const shard& piece, std::uint64_t index) {
  box part{piece.global_shape, piece.shape, piece.offsets, piece.shape, 1};
  const bool exists = index < piece.box_count;
  for (auto d = static_cast<std::int64_t>(piece.shape.size()); d-- > 0;) {
    part.shape[d] = part.local_offsets[d] = 0;
    if (!exists) continue;
    const detail::held_indices held(piece.cuts, d, piece.shape[d]);
    const std::uint64_t count = held.interval_count();
    part.local_offsets[d] = held.start_of(index % count);
    part.offsets[d] = held.global_index(part.local_offsets[d]);
    part.shape[d] = held.start_of(index % count + 1) - part.local_offsets[d];
    index /= count;
  }
  return part;
}

}  // namespace fewbits
