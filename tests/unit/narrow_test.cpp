#include <cmath>
#include <fewbits/narrow.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/scene.hpp"

namespace narrow_test {
namespace {

SUITE_ON_EACH_PATH(narrow);

template <class Wide, class Narrow>
void compare(fb::isa set, content near_the_limits) {
  for_lengths_and_shapes(set, 20, [&](scene& s, const fb::dims& shape) {
    const auto in = s.input<Wide>(shape, s.one_in(4) ? content::bits : near_the_limits);
    const auto out = s.output<Narrow>(shape);
    const auto back = s.output<Wide>(shape);
    for (const fb::overflow rule : {fb::overflow::saturate, fb::overflow::unchecked})
      ASSERT_AGREES(s, narrow, in, out, rule);
    ASSERT_AGREES(s, widen, out, back);
    ASSERT_AGREES(s, narrow, in, out);
  });
  for (const std::int64_t length : {0, 1, 64, 65, 129, 1000, 5003}) {
    scene s(set, length);
    const auto both = s.in_place<Wide, Narrow>(length, near_the_limits);
    ASSERT_AGREES(s, narrow, both.first, both.second);
    ASSERT_AGREES(s, widen, both.second, both.first);
    ASSERT_AGREES(s, narrow, both.first, both.second);
    ASSERT_OK(s.outcome);
  }
}

TEST_P(narrow, int64_agrees) { compare<std::int64_t, std::int32_t>(path(), {-2170000000, 2170000000}); }
TEST_P(narrow, uint64_agrees) { compare<std::uint64_t, std::uint32_t>(path(), {0, 4330000000}); }
TEST_P(narrow, fp64_agrees) { compare<double, float>(path(), content::hostile); }

TEST_P(narrow, reports_the_first_value_past_each_limit) {
  for (const std::size_t position : {0U, 70U, 130U}) {
    std::vector<std::int64_t> in(132, INT32_MIN);
    std::vector<std::int32_t> out(in.size());
    in[position] = std::int64_t{INT32_MAX} + 1;
    in.back() = std::int64_t{INT32_MIN} - 1;
    EXPECT_TRUE(gives(fb::narrow(in, out, path()), fb::errc::out_of_range, position));
    in[position] = INT32_MAX;
    EXPECT_TRUE(gives(fb::narrow(in, out, path()), fb::errc::out_of_range, 131));
  }
}

TEST_P(narrow, fp64_overflows_from_the_tie_above_the_largest) {
  std::vector<double> in{HUGE_VAL, NAN, 1e-300, 0x1.fffffefffffffp127};
  std::vector<float> out(in.size());
  ASSERT_OK(fb::narrow(in, out, path()));
  in.back() = -0x1.ffffffp127;
  EXPECT_TRUE(gives(fb::narrow(in, out, path()), fb::errc::out_of_range, 3));
  ASSERT_OK(fb::narrow(in, out, fb::overflow::saturate, path()));
  EXPECT_EQ(unpacked(out), (patterns{0x7F800000, 0x7FC00000, 0, 0xFF7FFFFF}));
}

}  // namespace
}  // namespace narrow_test
