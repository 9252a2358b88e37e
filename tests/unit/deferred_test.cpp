#include <cmath>
#include <fewbits/deferred.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/trial.hpp"

namespace deferred_test {
namespace {

SUITE_ON_EACH_TARGET(deferred);

fb::deferred pick_tensor(trial& t, const fb::dims& shape) {
  const std::uint64_t seed = t.random();
  switch (t.below(shape.size() < 2 ? 5 : 7)) {
    case 0: return fb::defer(shape, fb::constant{1.003906251});
    case 1: return fb::defer(shape, t.pick<fb::uniform>({{}, {-3, 0}, {1000, 1000.001}, {2, 2}}), seed, 1);
    case 2:
      return fb::defer(shape, t.pick<fb::truncated_normal>({{}, {1, 0.1, 1.7, 9}, {0, 2, -HUGE_VAL, 0}}), seed, 2);
    case 3:
    case 4: return fb::defer(shape, t.pick<fb::normal>({{}, {5, 0.02}, {0, 3e38}}), seed, seed + 1);
    case 5: return fb::defer(shape, fb::xavier_uniform{}, seed);
    default: return fb::defer(shape, fb::kaiming_normal{1, fb::fan::out}, seed);
  }
}

template <class Out>
void compare(fb::isa set) {
  for_lengths_and_shapes(set, 30, [](trial& t, const fb::dims& shape) {
    const auto out = t.output<Out>(shape);
    const fb::within box = t.box(shape);
    const fb::deferred tensor = pick_tensor(t, box.global_shape);
    ASSERT_AGREES(t, materialize, tensor, out, box);
    const auto ramp =
        fb::defer(box.global_shape, fb::from_index([](std::uint64_t i) { return static_cast<double>(i) / 3; }));
    ASSERT_AGREES(t, materialize, ramp, out, box);
  });
}

TEST_P(deferred, every_initialiser_agrees) {
  compare<float>(target());
  compare<double>(target());
  compare<fb::bf16>(target());
  compare<fb::f16>(target());
}

std::vector<float> values_of(const fb::deferred& tensor, fb::isa set) {
  std::vector<float> values(tensor.shape.product());
  EXPECT_TRUE(fb::materialize(tensor, values, set).ok());
  return values;
}

// docs/reference/initialisation.md lists these. They are frozen.
TEST_P(deferred, has_the_frozen_answers) {
  EXPECT_EQ(unpacked(values_of(fb::defer({4}, fb::uniform{}, 1, 2), target())),
            (patterns{0x3F673404, 0x3F0CEDC5, 0x3E7C1C5C, 0x3D20AFD0}));
  EXPECT_EQ(unpacked(values_of(fb::defer({4}, fb::normal{}, 1, 2), target())),
            (patterns{0xBEDB93E6, 0xBE103A07, 0x3FCFD47D, 0x3ED12A88}));
  EXPECT_EQ(unpacked(values_of(fb::defer({4}, fb::truncated_normal{}, 1, 2), target())),
            (patterns{0x3F9982B4, 0x3DF81200, 0xBF2679EF, 0xBFC6CD26}));
  EXPECT_EQ(fb::stream_of(""), 0xCBF29CE484222325U);
  EXPECT_EQ(fb::stream_of("foobar"), 0x85944171F73967E8U);
  EXPECT_EQ(fb::stream_of(std::string("foobar")), fb::stream_of("foobar"));
}

/// Kolmogorov and Smirnov's statistic, which a right distribution puts over 1.95 once in a thousand seeds.
double ks_statistic(std::vector<float> values, const std::function<double(double)>& cdf) {
  std::sort(values.begin(), values.end());
  const auto count = static_cast<double>(values.size());
  double largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    largest = std::max(largest, std::abs(cdf(values[i]) * count - static_cast<double>(i) - 0.5) + 0.5);
  return largest / std::sqrt(count);
}

double tail(double x) { return std::erfc(x / std::sqrt(2.0)) / 2; }

TEST_P(deferred, distributions_pass_a_kolmogorov_smirnov_test) {
  EXPECT_LT(ks_statistic(values_of(fb::defer({100000}, fb::normal{1, 2}, 1), target()),
                         [](double x) { return tail((1 - x) / 2); }),
            1.95);
  EXPECT_LT(ks_statistic(values_of(fb::defer({20000}, fb::uniform{-1, 3}, 2), target()),
                         [](double x) { return (x + 1) / 4; }),
            1.95);
  for (const fb::truncated_normal law : {fb::truncated_normal{}, {0, 1, 0.5, HUGE_VAL}, {0, 1, 7, 8}}) {
    const auto cdf = [&](double x) { return (tail(law.lo) - tail(x)) / (tail(law.lo) - tail(law.hi)); };
    EXPECT_LT(ks_statistic(values_of(fb::defer({20000}, law, 3), target()), cdf), 1.95) << law.lo;
  }
}

TEST_P(deferred, a_narrow_truncated_normal_is_even_over_its_interval) {
  for (const fb::truncated_normal law :
       {fb::truncated_normal{0, 1e9, -2, 2}, {0, 1, -1e-7, 1e-7}, {0, 1e30, 1, 2}, {-6, 1, 0, 1e-5}, {0, 1, 0, 2e-4}}) {
    const auto cdf = [&](double x) { return (x - law.lo) / (law.hi - law.lo); };
    EXPECT_LT(ks_statistic(values_of(fb::defer({20000}, law, 3), target()), cdf), 1.95) << law.stddev << " " << law.hi;
  }
}

TEST_P(deferred, normal_reaches_past_five_and_a_half_sigma) {
  std::vector<float> value(1);
  ASSERT_OK(
      fb::materialize(fb::defer({1L << 40}, fb::normal{}, 1), value, fb::within({1L << 40}, {81885978}), target()));
  EXPECT_GT(std::abs(value[0]), 5.5);
}

TEST_P(deferred, fans_come_from_the_global_shape) {
  const fb::dims shape{6, 10, 3};
  const auto same = [&](auto named, auto plain) {
    return values_of(fb::defer(shape, named, 9), target()) == values_of(fb::defer(shape, plain, 9), target());
  };
  EXPECT_TRUE(same(fb::xavier_normal{2}, fb::normal{0, 2 * std::sqrt(2.0 / 48)}));
  EXPECT_TRUE(same(fb::xavier_uniform{}, fb::uniform{-std::sqrt(6.0 / 48), std::sqrt(6.0 / 48)}));
  EXPECT_TRUE(same(fb::kaiming_normal{}, fb::normal{0, std::sqrt(2.0 / 30)}));
  EXPECT_TRUE(same(fb::kaiming_uniform{1, fb::fan::out}, fb::uniform{-std::sqrt(3.0 / 18), std::sqrt(3.0 / 18)}));
}

TEST_P(deferred, a_shard_of_a_huge_tensor_costs_only_itself) {
  const fb::dims shape{1 << 20, 1 << 20};
  const fb::within corner(shape, {(1 << 20) - 3, (1 << 20) - 70});
  const fb::deferred weight = fb::defer(shape, fb::normal{}, 1);
  EXPECT_EQ(weight.bytes<fb::bf16>(), std::uint64_t{2} << 40);
  EXPECT_EQ(weight.bytes<float>({3, 70}), 840U);
  EXPECT_TRUE(weight.is_random());
  EXPECT_FALSE(fb::defer(shape, fb::constant{}).is_random());
  trial t(target(), 0);
  const auto out = t.output<double>({3, 70});
  ASSERT_AGREES(t, materialize, weight, out, corner);
  std::vector<double> positions;
  const auto logged = fb::from_index([&](std::uint64_t i) { return positions.emplace_back(static_cast<double>(i)); });
  ASSERT_OK(fb::materialize(fb::defer(shape, logged), out, corner, target()));
  EXPECT_EQ(positions.size(), 210U);
  EXPECT_EQ(positions.back(), 0x1p40 - 1);
}

TEST(deferred_arguments, are_checked) {
  std::vector<float> out(4, 7);
  const auto fill = [&](auto initializer) { return fb::materialize(fb::defer({4}, initializer, 1), out); };
  EXPECT_TRUE(gives(fill(fb::normal{0, -1}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::normal{NAN, 1}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::uniform{1, 0}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::uniform{-3e38, 3e38}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::truncated_normal{0, 1, 2, -2}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::truncated_normal{0, 1, 20, 21}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::truncated_normal{-20, 1, 0, 1e-5}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::truncated_normal{0, 1, 1, 1}), fb::errc::invalid_distribution));
  EXPECT_TRUE(gives(fill(fb::xavier_normal{}), fb::errc::invalid_axis));
  EXPECT_TRUE(gives(fb::materialize(fb::defer({5}, fb::constant{}), out), fb::errc::shape_mismatch));
  EXPECT_TRUE(
      gives(fb::materialize(fb::defer({5}, fb::constant{}), out, fb::within({6}, {0})), fb::errc::shape_mismatch));
  EXPECT_EQ(out, std::vector<float>(4, 7));
}

}  // namespace
}  // namespace deferred_test
