#include <fewbits/reference/swizzle.hpp>
#include <fewbits/swizzle.hpp>

#include "support/trial.hpp"

namespace swizzle_test {
namespace {

SUITE_ON_EACH_TARGET(swizzle);

TEST_P(swizzle, agrees_both_ways_in_any_layout) {
  for (std::int64_t seed = 0; seed < 40; ++seed) {
    trial t(target(), seed, seed % 2 == 0);
    const auto rows = t.pick<std::uint64_t>({0, 1, 33, 128, 128, 129, 256}),
               columns = t.pick<std::uint64_t>({1, 4, 7, 33, 64, 70});
    const auto matrices = t.pick<std::uint64_t>({1, 1, 2});
    const auto scales =
        t.output<fb::e4m3fn>(matrices == 1 ? fb::dims{rows, columns} : fb::dims{matrices, rows, columns});
    const std::uint64_t size = matrices * fb::swizzled_size(rows, columns);
    const auto tiles = t.in_place<fb::e4m3fn, fb::e4m3fn>(size, content::bits).first;
    if (t.one_in(2)) {
      ASSERT_AGREES(t, swizzle_scales, scales, tiles);
    } else {
      ASSERT_AGREES(t, unswizzle_scales, tiles, scales);
    }
  }
}

TEST_P(swizzle, has_known_places_and_pads_with_zeros) {
  std::vector<std::uint8_t> scales(130 * 5), tiles(fb::swizzled_size(130, 5), 0xFF), wanted(2048);
  scales[1 * 5 + 2] = wanted[18] = 1;
  scales[97 * 5 + 4] = wanted[512 + 16 + 12] = 2;
  scales[129 * 5 + 3] = wanted[1024 + 16 + 3] = 3;
  ASSERT_OK(fb::swizzle_scales(fb::view(scales.data(), {130, 5}), tiles, target()));
  EXPECT_EQ(tiles, wanted);
}

TEST(swizzle_arguments, are_refused_with_their_cause) {
  std::vector<std::uint8_t> scales(8), tiles(1024);
  const auto matrix = fb::view(scales.data(), {2, 4});
  EXPECT_TRUE(gives(fb::swizzle_scales(scales, fb::view(tiles.data(), 512)), fb::errc::invalid_axis));
  EXPECT_TRUE(gives(fb::swizzle_scales(matrix, tiles), fb::errc::shape_mismatch));
  EXPECT_TRUE(gives(fb::unswizzle_scales(fb::view(tiles.data(), {512}, {2}), matrix), fb::errc::not_contiguous));
  EXPECT_TRUE(
      gives(fb::swizzle_scales(fb::view(tiles.data(), {2, 4}), fb::view(tiles.data(), 512)), fb::errc::overlap));
}

}  // namespace
}  // namespace swizzle_test
