#include <fewbits/reference/reference.hpp>
#include <fewbits/repack.hpp>

#include "support/trial.hpp"

namespace repack_test {
namespace {

SUITE_ON_EACH_TARGET(repack);

template <class T>
void compare(fb::isa set, std::int64_t unit, std::initializer_list<fb::packing> orders) {
  for (std::int64_t units = 0; units < 2 * longest_tail * (unit == 1 ? 2 : 1); units += units < longest_tail ? 1 : 3) {
    trial t(set, units);
    const auto both = t.in_place<T, T>(units * unit, content::bits);
    const auto out = t.one_in(3) ? both.second : t.output<T>(units * unit);
    const fb::packing from = t.pick(orders);
    const fb::packing to = t.pick(orders);
    ASSERT_AGREES(t, repack, both.first, out, from, to);
  }
}

TEST_P(repack, agrees_between_all_orders) {
  compare<fb::int4x2>(target(), 1, {fb::packing::low_first, fb::packing::high_first});
  compare<fb::uint2x4>(target(), 1, {fb::packing::low_first, fb::packing::high_first});
  compare<fb::int4x2>(target(), 32, {fb::packing::low_first, fb::packing::high_first, fb::packing::ggml});
}

TEST_P(repack, has_known_layouts) {
  patterns codes(32);
  for (std::size_t i = 0; i < 32; ++i) codes[i] = i < 16 ? i : 31 - i;
  const auto in = packed<fb::int4x2>(codes);
  auto out = in;
  ASSERT_OK(fb::repack(in, out, fb::packing::low_first, fb::packing::ggml, target()));
  for (std::size_t j = 0; j < 16; ++j) EXPECT_EQ(out[j].bits, codes[j] | codes[j + 16] << 4);
  ASSERT_OK(fb::repack(fb::view(in.data(), 3), fb::view(out.data(), 3), fb::packing::low_first, fb::packing::high_first,
                       target()));
  EXPECT_EQ(out[0].bits, 0x01);
  EXPECT_EQ(out[1].bits, 0x20);
  EXPECT_TRUE(
      gives(fb::repack(fb::view(in.data(), 30), fb::view(out.data(), 30), fb::packing::ggml, fb::packing::low_first),
            fb::errc::invalid_packing));
  EXPECT_TRUE(gives(fb::repack(fb::view(in.data(), {4}, {1}, 1), fb::view(out.data(), 4), fb::packing::high_first,
                               fb::packing::low_first),
                    fb::errc::not_contiguous));
}

}  // namespace
}  // namespace repack_test
