#include <fewbits/qparams.hpp>
#include <fewbits/ranges.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace ranges_test {
namespace {

SUITE_ON_EACH_TARGET(ranges);

template <class Action>
void with_grouping(const grouping& by, Action action) {
  switch (by.kind) {
    case grouping::channel: return action(fb::by_channel{by.axis});
    case grouping::token: return action(fb::by_token{});
    case grouping::block: return action(fb::by_block{by.axis, by.rows});
    case grouping::tile: return action(fb::by_tile{by.rows, by.columns});
  }
}

TEST_P(ranges, measuring_agrees) {
  for_lengths_and_shapes(target(), 100, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::f16>(shape, t.one_in(2) ? content::values : content::specials);
    const grouping by = pick_grouping(t, shape);
    const auto out = t.output<fb::range>(by.count, content::ranges);
    const auto whole = t.output<fb::range>(1);
    const fb::non_finite handling = t.pick({fb::non_finite::error, fb::non_finite::skip});
    with_grouping(by,
                  [&](auto groups) { ASSERT_AGREES(t, measure_ranges, in, out, groups, handling, fb::accumulate); });
    ASSERT_AGREES(t, measure_ranges, in, whole, fb::by_tensor{}, handling);
  });
}

TEST_P(ranges, merging_and_choosing_agree) {
  for_lengths_and_shapes(target(), 10, [](trial& t, const fb::dims& shape) {
    const auto from = t.input<fb::range>(shape, content::ranges);
    const auto into = t.output<fb::range>(shape, content::ranges);
    const auto scales = t.output<float>(shape);
    const auto zero_points = t.output<std::int8_t>(shape);
    ASSERT_AGREES(t, merge_ranges, from, into);
    ASSERT_AGREES(t, choose_qparams<std::int8_t>, from, fb::per_token(scales, zero_points));
  });
}

TEST_P(ranges, batches_calibrate_to_the_parameters_of_the_whole) {
  trial t(target(), 1);
  const float* const x = t.input<float>({90, 37}, content::values).data();
  std::vector<fb::range> first(37);
  std::vector<fb::range> rest(37);
  ASSERT_OK(fb::measure_ranges(fb::view(x, {2, 37}), first, fb::by_channel{1}, target()));
  ASSERT_OK(fb::measure_ranges(fb::view(x + 74, {8, 37}), rest, fb::by_channel{1}, target()));
  ASSERT_OK(fb::measure_ranges(fb::view(x + 370, {80, 37}), rest, fb::by_channel{1}, fb::accumulate, target()));
  ASSERT_OK(fb::merge_ranges(rest, first, target()));
  std::vector<float> scales[2] = {std::vector<float>(37), std::vector<float>(37)};
  std::vector<std::int8_t> zero_points[2] = {std::vector<std::int8_t>(37), std::vector<std::int8_t>(37)};
  ASSERT_OK(fb::choose_qparams<std::int8_t>(first, fb::per_channel(scales[0], zero_points[0], 1), target()));
  ASSERT_OK(
      fb::choose_qparams<std::int8_t>(fb::view(x, {90, 37}), fb::per_channel(scales[1], zero_points[1], 1), target()));
  EXPECT_EQ(scales[0], scales[1]);
  EXPECT_EQ(zero_points[0], zero_points[1]);
}

TEST_P(ranges, a_bad_batch_leaves_accumulated_ranges_alone) {
  std::vector<float> x(40000, 5);
  x.back() = from_bits<float>(0x7FC00000);
  std::vector<fb::range> held(x.size() / 4, {-1, 1});
  EXPECT_TRUE(gives(fb::measure_ranges(x, held, fb::by_block{0, 4}, fb::accumulate, target()), fb::errc::non_finite,
                    x.size() - 1));
  EXPECT_EQ(held.front().hi, 1);
}

}  // namespace
}  // namespace ranges_test
