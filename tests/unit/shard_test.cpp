// Placements, and the promise that no sharding changes a bit.
#include <fewbits/convert.hpp>
#include <fewbits/deferred.hpp>
#include <fewbits/shard.hpp>
#include <numeric>

#include "support/trial.hpp"

namespace shard_test {
namespace {

SUITE_ON_EACH_TARGET(shard);

using indices = std::vector<std::int64_t>;
using place = fb::placement;

indices chunk(const indices& whole, std::int64_t parts, std::int64_t part) {
  const auto length = static_cast<std::int64_t>(whole.size());
  const std::int64_t size = (length + parts - 1) / parts;
  return {whole.begin() + std::min(length, part * size), whole.begin() + std::min(length, (part + 1) * size)};
}

struct sharding {
  fb::dims shape;
  fb::dims mesh;
  std::vector<place> placements;

  explicit sharding(trial& t) : shape(t.shape(1, 2000)) {
    for (std::int64_t m = t.below(4); m > 0; --m) {
      mesh.push_back(1 + t.below(4));
      const std::int64_t d = t.below(std::min<std::int64_t>(static_cast<std::int64_t>(shape.size()), 3));
      placements.push_back(
          t.pick({place::replicate(), place::shard(d), place::shard(d), place::strided_shard(d, 1 + t.below(4))}));
    }
  }

  /// One dimension, cut into many pieces several times over.
  sharding(trial& t, std::int64_t cuts) : shape(1 + t.below(3000)) {
    for (; cuts > 0; --cuts) {
      mesh.push_back(1 + t.below(3));
      placements.push_back(place::strided_shard(0, t.one_in(5) ? 1 : 1 + t.below(60)));
    }
  }

  /// The rule, applied to a list of indices.
  [[nodiscard]] indices held(std::int64_t dimension, std::int64_t rank) const {
    indices kept(static_cast<std::size_t>(shape[dimension]));
    std::iota(kept.begin(), kept.end(), 0);
    auto inner = static_cast<std::int64_t>(mesh.product());
    for (std::size_t m = 0; m < mesh.size(); ++m) {
      inner /= mesh[m];
      if (placements[m].how != place::kind::shard || placements[m].dimension != dimension) continue;
      indices joined;
      for (std::int64_t piece = 0; piece < placements[m].factor; ++piece) {
        for (const std::int64_t i : chunk(chunk(kept, placements[m].factor, piece), mesh[m], rank / inner % mesh[m]))
          joined.push_back(i);
      }
      kept = joined;
    }
    return kept;
  }
};

TEST(placement, boxes_cover_exactly_what_the_rule_gives) {
  for (std::int64_t seed = 0; seed < 700; ++seed) {
    trial t(fb::isa::scalar, seed);
    const sharding split = seed < 300 ? sharding(t) : sharding(t, 1 + seed % 4);
    const std::int64_t rank = t.below(static_cast<std::int64_t>(split.mesh.product()));
    fb::shard piece;
    ASSERT_OK(fb::find_shard(split.shape, split.mesh, split.placements, rank, piece));
    std::uint64_t covered = 0;
    for (std::uint64_t b = 0; b <= piece.box_count; ++b) covered += fb::box_of(piece, b).shape.product();
    ASSERT_EQ(covered, piece.shape.product()) << seed;
    std::uint64_t fewest_boxes = 1;
    for (std::int64_t d = 0; d < static_cast<std::int64_t>(split.shape.size()); ++d) {
      const indices wanted = split.held(d, rank);
      indices found(static_cast<std::size_t>(piece.shape[d]));
      for (std::uint64_t b = 0; b < piece.box_count; ++b) {
        const fb::box part = fb::box_of(piece, b);
        std::iota(found.begin() + part.local_offsets[d], found.begin() + part.local_offsets[d] + part.shape[d],
                  part.offsets[d]);
      }
      ASSERT_EQ(covered == 0 ? indices(wanted.size()) : wanted, found) << seed;
      std::uint64_t runs = 0;
      for (std::size_t i = 0; i < wanted.size(); ++i) runs += i == 0 || wanted[i] != wanted[i - 1] + 1 ? 1U : 0U;
      fewest_boxes *= runs;
    }
    ASSERT_EQ(piece.box_count, fewest_boxes) << seed;
  }
}

// Visiting the boxes before one of these would take hours.
TEST(placement, any_of_trillions_of_boxes_is_found_directly) {
  constexpr std::int64_t many = std::int64_t{1} << 42;
  fb::shard piece;
  ASSERT_OK(fb::find_shard({6 * many}, {2}, {place::strided_shard(0, many)}, 1, piece));
  ASSERT_EQ(piece.box_count, many);
  fb::box part = fb::box_of(piece, many - 2);
  EXPECT_TRUE(part.offsets == 6 * many - 9 && part.local_offsets == 3 * many - 6 && part.shape == 3);

  // The first 3 of each 6, and then the last 4 of each 8 of those: 7-8, 12-13, 24-26, 30, 38 and 42-44 of each 48.
  ASSERT_OK(fb::find_shard({48 * many}, {2, 2}, {place::strided_shard(0, 8 * many), place::strided_shard(0, 3 * many)},
                           1, piece));
  ASSERT_EQ(piece.box_count, 6 * many);
  part = fb::box_of(piece, 6 * many - 4);
  EXPECT_TRUE(part.offsets == 48 * many - 24 && part.local_offsets == 12 * many - 8 && part.shape == 3);
}

TEST(placement, bad_arguments_are_named) {
  fb::shard piece;
  EXPECT_TRUE(gives(fb::find_shard({8}, {2}, {place::partial()}, 0, piece), fb::errc::partial_placement));
  EXPECT_TRUE(gives(fb::find_shard({8}, {2}, {place::shard(0)}, 2, piece), fb::errc::rank_outside_mesh));
  EXPECT_TRUE(gives(fb::find_shard({8}, {2}, {place::shard(0)}, -1, piece), fb::errc::rank_outside_mesh));
  EXPECT_TRUE(gives(fb::find_shard({8}, {2}, {place::shard(1)}, 0, piece), fb::errc::invalid_placement));
  EXPECT_TRUE(gives(fb::find_shard({8}, {2}, {place::strided_shard(0, 0)}, 0, piece), fb::errc::invalid_placement));
  EXPECT_TRUE(gives(fb::find_shard({8}, {2, 2}, {place::shard(0)}, 0, piece), fb::errc::placement_count));
  EXPECT_TRUE(gives(fb::find_shard({8}, {0}, {place::shard(0)}, 0, piece), fb::errc::invalid_mesh));
  ASSERT_OK(fb::find_shard({8}, {2}, {place::strided_shard(-1, 2)}, 0, piece));
  std::vector<float> local(4);
  EXPECT_TRUE(
      gives(fb::materialize(fb::defer({8}, fb::constant{1}), local, fb::within(piece)), fb::errc::several_boxes));
}

template <class T>
fb::view<T> part_of(std::vector<T>& whole, const fb::box& part) {
  const fb::dims strides = fb::view(whole.data(), part.global_shape).strides();
  return {whole.data(), part.shape, strides,
          std::inner_product(strides.begin(), strides.end(), part.offsets.begin(), std::int64_t{0})};
}

TEST_P(shard, every_sharding_reassembles_the_unsharded_bits) {
  for (std::int64_t seed = 0; seed < 60; ++seed) {
    trial t(target(), seed);
    const sharding split(t);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::deferred weight = fb::defer(split.shape, fb::normal{}, t.random(), t.random());
    std::vector<float> values(split.shape.product());
    std::vector<fb::bf16> wanted(values.size());
    ASSERT_OK(fb::materialize(weight, values, fb::isa::scalar));
    ASSERT_OK(fb::convert(values, wanted, rng, fb::isa::scalar));
    std::vector<fb::bf16> gathered(values.size());
    for (std::int64_t rank = 0; rank < static_cast<std::int64_t>(split.mesh.product()); ++rank) {
      fb::shard piece;
      ASSERT_OK(fb::find_shard(split.shape, split.mesh, split.placements, rank, piece));
      for (std::uint64_t b = 0; b < piece.box_count; ++b) {
        const fb::box part = fb::box_of(piece, b);
        std::vector<float> local(part.shape.product());
        ASSERT_OK(fb::materialize(weight, local, fb::within(part), target()));
        ASSERT_OK(fb::convert(local, part_of(gathered, part), rng, fb::within(part), target()));
      }
    }
    ASSERT_EQ(unpacked(gathered), unpacked(wanted)) << seed;
  }
}

TEST_P(shard, flat_ranges_reassemble_the_unsharded_bits) {
  const fb::deferred weight = fb::defer({30, 70}, fb::normal{}, 5);
  std::vector<float> values(2100);
  std::vector<fb::bf16> wanted(2100);
  std::vector<fb::bf16> gathered(2100);
  ASSERT_OK(fb::materialize(weight, values, target()));
  ASSERT_OK(fb::convert(values, wanted, fb::stochastic{7}, target()));
  for (std::size_t start = 0; start < 2100; start += 175) {
    std::vector<float> local(175);
    ASSERT_OK(fb::materialize(weight, local, fb::within({2100}, {start}), target()));
    ASSERT_OK(fb::convert(local, fb::view(&gathered[start], 175), fb::stochastic{7, 0, start}, target()));
  }
  EXPECT_EQ(unpacked(gathered), unpacked(wanted));
}

}  // namespace
}  // namespace shard_test
