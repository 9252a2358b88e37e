// Signed peaks and searched scales.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/weights.hpp>
#include <numeric>

#include "support/awkward.hpp"
#include "support/groupings.hpp"

namespace search_test {
namespace {

SUITE_ON_EACH_TARGET(search);

/// A search's reference is slow, so there are fewer trials than elsewhere.
void for_shapes(fb::isa set, int trials, const std::function<void(trial&, const fb::dims&)>& body) {
  for (int k = 0; k < trials && !testing::Test::HasFatalFailure(); ++k) {
    trial t(set, 1000 * trials + k, true);
    body(t, t.shape(1, 700));
  }
}

content pick_content(trial& t) {
  return t.pick({content::values, content::values, content::specials, content::extreme});
}

fb::view<float> pick_importance(trial& t, const fb::dims& shape) {
  return t.input<float>(shape[shape.size() - 1],
                        t.one_in(3) ? content(0, 0x7F7FFFFF) : content(0x3C000000, 0x42000000));
}

TEST_P(search, signed_peaks_agree) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::f16>(shape, pick_content(t));
    const grouping by = pick_grouping(t, shape);
    const fb::qrange range = pick_qrange<fb::uint4x2>(t);
    const fb::non_finite handling = t.pick({fb::non_finite::skip, fb::non_finite::error});
    const fb::min_scale least{t.pick({0.0, 0.0, 0.01, 1e4})};
    with_scheme(by, t.output<fb::bf16>(by.count), t.output<fb::uint4x2>(by.count), [&](const auto& scheme) {
      ASSERT_AGREES(t, choose_qparams<fb::uint4x2>, in, scheme, fb::signed_peak, range, handling, least);
    });
  });
}

TEST_P(search, integer_codes_agree_under_every_grouping) {
  for_shapes(target(), 36, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, pick_content(t));
    const grouping by = pick_grouping(t, shape);
    const fb::qrange range = t.pick<fb::qrange>({{-128, 127}, {-8, 7}, {0, 15}, {-2, 1}, {0, 1}});
    const fb::recipe rule = t.pick({fb::recipe::minmax, fb::recipe::symmetric});
    const auto weights = fb::importance(pick_importance(t, shape));
    const bool is_weighted = t.one_in(2);
    with_scheme(by, t.output<fb::f16>(by.count), t.output<std::int8_t>(by.count), [&](const auto& scheme) {
      if (is_weighted) {
        ASSERT_AGREES(t, choose_qparams<std::int8_t>, in, scheme, fb::search_scales, weights, range, rule,
                      fb::non_finite::skip);
      } else {
        ASSERT_AGREES(t, choose_qparams<std::int8_t>, in, scheme, fb::search_scales, range, rule);
      }
    });
  });
}

TEST_P(search, a_few_long_groups_agree) {
  for (std::int64_t seed = 0; seed < 6; ++seed) {
    trial t(target(), seed, seed >= 3);
    const fb::dims shape{2, 512 + t.below(700)};
    const auto in = t.input<float>(shape, seed % 2 == 0 ? content::values : content::specials);
    const auto codes = t.output<fb::int4x2>(shape);
    const auto weights = fb::importance(pick_importance(t, shape));
    auto& whole = t.object<fb::per_tensor>();
    const auto rows = fb::per_token(t.output<float>(2));
    if (seed % 3 == 0) {
      ASSERT_AGREES(t, choose_qparams<fb::int4x2>, in, whole, fb::search_scales, weights, fb::non_finite::skip);
    } else {
      ASSERT_AGREES(t, quantize_dynamic, in, codes, rows, fb::search_scales, fb::signed_peak, fb::non_finite::skip);
    }
  }
}

TEST_P(search, scales_of_eight_bits_agree) {
  for_shapes(target(), 30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, pick_content(t));
    const grouping by = blocks_of(t, shape, 32);
    const auto powers = t.output<fb::e8m0fnu>(by.count);
    const auto mx = fb::mx(powers, by.axis, t.pick({fb::mx_rule::floor, fb::mx_rule::ceil}));
    ASSERT_AGREES(t, choose_qparams<fb::e2m1x2>, in, mx, fb::search_scales);
    ASSERT_AGREES(t, choose_qparams<std::int8_t>, in, mx, fb::search_scales);
    const auto with_zeros = fb::per_block(powers, t.output<std::int8_t>(by.count), by.axis, 32);
    ASSERT_AGREES(t, choose_qparams<fb::int4x2>, in, with_zeros, fb::search_scales);
    const grouping small = blocks_of(t, shape, 16);
    const auto nvfp4 = fb::nvfp4(t.output<fb::e4m3fn>(small.count), small.axis, t.pick({0.01F, 1.0F, 40.0F, 0x1p-120F}),
                                 t.pick({fb::nvfp4_rule::torchao, fb::nvfp4_rule::nvidia}));
    const auto weights = fb::importance(pick_importance(t, shape));
    ASSERT_AGREES(t, choose_qparams<fb::e2m1x2>, in, nvfp4, fb::search_scales, weights, fb::non_finite::allow);
  });
}

TEST_P(search, the_other_mappings_and_float_codes_agree) {
  for_shapes(target(), 12, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, pick_content(t));
    const grouping by = blocks_of(t, shape, t.pick<std::int64_t>({9, 32, 64, 300}));
    const auto scales = t.output<float>(by.count);
    const auto zeros = t.output<float>(by.count);
    const auto compare = [&](auto code, const auto& mapping) {
      const auto scheme = fb::per_block(scales, mapping, by.axis, by.rows);
      ASSERT_AGREES(t, choose_qparams<decltype(code)>, in, scheme, fb::search_scales, fb::non_finite::skip);
    };
    compare(fb::uint4x2{}, fb::nf4);
    compare(fb::int4x2{}, fb::offsets(zeros));
    compare(fb::uint2x4{}, fb::float_zero_points(zeros));
    compare(fb::e4m3fn{}, t.output<std::int8_t>(by.count));
  });
}

TEST_P(search, the_first_peak_gets_the_lowest_code) {
  const std::vector<float> x{1, 4, -4, 0, 1, -4, 4, 0, 0, -0.0F, 0, 0};
  std::vector<float> scales(3);
  std::vector<fb::int4x2> codes(6);
  ASSERT_OK(fb::quantize_dynamic(x, codes, fb::per_block(scales, 0, 4), fb::signed_peak, target()));
  EXPECT_EQ(scales, (std::vector<float>{-0.5, 0.5, 1}));
  EXPECT_EQ(unpacked(codes), (patterns{14, 8, 7, 0, 2, 8, 7, 0, 0, 0, 0, 0}));
}

/// The weighted squared error of each group of 32 in rows of 64.
template <class Code, class Scheme, class... Options>
std::vector<double> errors_under(const std::vector<float>& x, const std::vector<float>& weights, const Scheme& scheme,
                                 const Options&... options) {
  const auto matrix = fb::view(x.data(), {x.size() / 64, 64});
  std::vector<float> back(x.size());
  EXPECT_TRUE(fb::choose_qparams<Code>(matrix, scheme, options...).ok());
  EXPECT_TRUE(fb::fake_quantize<Code>(matrix, back, scheme).ok());
  std::vector<double> errors(x.size() / 32);
  for (std::size_t i = 0; i < x.size(); ++i) errors[i / 32] += weights[i % 64] * std::pow(double{x[i]} - back[i], 2);
  return errors;
}

double decibels(const std::vector<double>& before, const std::vector<double>& after) {
  return 10 * std::log10(std::accumulate(before.begin(), before.end(), 0.0) /
                         std::accumulate(after.begin(), after.end(), 0.0));
}

TEST_P(search, never_loses_to_the_usual_rule_and_keeps_scales_positive) {
  const std::vector<float> x = awkward_values(4, 8192);
  std::vector<float> scales(x.size() / 32), weights(64);
  for (std::size_t i = 0; i < 64; ++i) weights[i] = static_cast<float>(i * i % 23);
  const auto scheme = fb::per_block(scales, 1, 32);
  const auto usual = errors_under<fb::int4x2>(x, weights, scheme, target());
  const auto searched =
      errors_under<fb::int4x2>(x, weights, scheme, fb::search_scales, fb::importance(weights), target());
  for (std::size_t g = 0; g < scales.size(); ++g) {
    EXPECT_LE(searched[g], usual[g] * 1.0001) << g;
    EXPECT_GT(scales[g], 0);
  }
}

TEST_P(search, gains_on_normal_weights) {
  std::vector<float> x(1 << 14), scales(x.size() / 32), ones(64, 1);
  ASSERT_OK(fb::reference::materialize(fb::defer(x.size(), fb::normal{0, 0.02}, 1), x));
  const auto int4 = fb::per_block(scales, 1, 32);
  const auto usual = errors_under<fb::int4x2>(x, ones, int4, target());
  EXPECT_GT(decibels(usual, errors_under<fb::int4x2>(x, ones, int4, fb::search_scales, target())), 0.75);
  const auto nvfp4 = fb::nvfp4(std::vector<fb::e4m3fn>(x.size() / 16), -1, 1e-4F);
  EXPECT_GT(decibels(errors_under<fb::e2m1x2>(x, ones, nvfp4, target()),
                     errors_under<fb::e2m1x2>(x, ones, nvfp4, fb::search_scales, target())),
            1.2);
}

/// Normal values, and a few that are `outlier` times larger, of one sign.
std::vector<float> with_outliers(std::size_t count, float outlier) {
  std::vector<float> x(count);
  EXPECT_TRUE(fb::reference::materialize(fb::defer(count, fb::normal{0, 0.02}, 1), x).ok());
  x[7] = 0.02F * outlier;
  x[count / 2] = -0.005F * outlier;
  return x;
}

template <class Code, class Scheme, class... Options>
double searched_snr(const std::vector<float>& x, Scheme&& scheme, const Options&... options) {
  fb::error_report report;
  EXPECT_TRUE(fb::choose_qparams<Code>(x, scheme, fb::search_scales, options...).ok());
  EXPECT_TRUE(fb::reference::measure_error<Code>(x, report, scheme).ok());
  return report.snr_db;
}

/// By trying scales that fall by `ratio`, with the zero point in the middle.
template <class Code>
double best_snr(const std::vector<float>& x, double ratio = 1.04) {
  double best = 0;
  for (int k = 0; std::pow(ratio, k) < 21; ++k) {
    const double scale = 0.0625 / std::pow(ratio, k);
    fb::error_report report;
    EXPECT_TRUE(fb::measure_error<Code>(x, report, fb::per_tensor{scale}).ok());
    best = std::max(best, report.snr_db);
  }
  return best;
}

TEST_P(search, finds_the_best_scale_of_a_long_group_however_far_its_outliers_lie) {
  std::vector<float> scale(1), low(1);
  std::vector<std::int8_t> zero(1);
  std::vector<fb::e8m0fnu> power(1);
  // With the last, no scale near the usual one gives the other values any code but 0.
  for (const float outlier : {25.0F, 70.0F}) {
    const std::vector<float> x = with_outliers(1 << 13, outlier);
    const double best = best_snr<fb::int4x2>(x);
    EXPECT_GT(searched_snr<fb::int4x2>(x, fb::per_token(scale), target()), best - 0.1);
    EXPECT_GT(searched_snr<fb::int4x2>(x, fb::per_token(scale, zero), target()), best - 0.1);
    EXPECT_GT(searched_snr<fb::int4x2>(x, fb::per_token(scale, fb::offsets(low)), target()), best - 0.1);
    EXPECT_GT(searched_snr<fb::int2x4>(x, fb::per_token(scale), target()), best_snr<fb::int2x4>(x) - 0.1);
    EXPECT_GE(searched_snr<fb::int2x4>(x, fb::per_token(power), target()), best_snr<fb::int2x4>(x, 2));
  }
}

TEST_P(search, finds_the_best_scale_for_two_bits) {
  const std::vector<float> x = with_outliers(192, 3.5F);
  std::vector<float> scale(1);
  EXPECT_GT(searched_snr<fb::int2x4>(x, fb::per_token(scale), target()), best_snr<fb::int2x4>(x) - 0.1);
}

TEST_P(search, far_rounds_agree) {
  std::vector<float> x = with_outliers(17 * 260, 40);
  for (std::size_t i = 0; i < x.size(); i += 300) x[i] *= static_cast<float>(i % 19);
  std::vector<float> weights(260, 1);
  for (std::size_t i = 0; i < weights.size(); i += 20) weights[i] = 1e-4F;
  std::vector<fb::bf16> scales(17), lows(17);
  std::vector<std::int8_t> zeros(17);
  const auto compare = [&](auto code, const auto& scheme, auto... options) {
    const auto matrix = fb::view(x.data(), {17, 260});
    const auto by_column = fb::importance(weights);
    ASSERT_OK(fb::reference::choose_qparams<decltype(code)>(matrix, scheme, fb::search_scales, by_column, options...));
    const std::tuple wanted{unpacked(scales), unpacked(lows), zeros};
    ASSERT_OK(fb::choose_qparams<decltype(code)>(matrix, scheme, fb::search_scales, by_column, options..., target()));
    EXPECT_EQ(std::tuple(unpacked(scales), unpacked(lows), zeros), wanted);
  };
  compare(fb::int4x2{}, fb::per_token(scales, zeros));
  compare(fb::int2x4{}, fb::per_token(scales), fb::signed_peak);
  compare(fb::uint2x4{}, fb::per_token(scales, fb::offsets(lows)));
  compare(fb::uint4x2{}, fb::per_token(scales, fb::nf4));
  compare(fb::e2m1x2{}, fb::per_token(scales));
}

TEST_P(search, finite_values_come_back_finite) {
  const std::vector<fb::f16> x{{0xFBFF}, {0x7BFF}, {0x7BFF}, {0x7BFF}, {0xFBFF}, {0x4200}};
  std::vector<fb::bf16> scales(3), zeros(3);
  std::vector<fb::f16> back(x.size());
  const auto check = [&](auto code, const auto& scheme, auto... options) {
    for (const double least : {0.0, 1e4}) {
      ASSERT_OK(fb::choose_qparams<decltype(code)>(x, scheme, fb::min_scale{least}, options..., target()));
      ASSERT_OK(fb::reference::fake_quantize<decltype(code)>(x, back, scheme));
      // Codes of the least scale reach past the type's largest value, so they shrink together until no draw does.
      for (const std::size_t i : {0U, 1U, 2U, 4U})
        EXPECT_NEAR(fb::to_float(back[i]) / fb::to_float(x[i]), 1, least == 0 ? 0.2 : 0.3);
    }
  };
  check(fb::int4x2{}, fb::per_block(scales, 0, 2), fb::signed_peak, fb::search_scales);
  check(fb::uint4x2{}, fb::per_block(scales, fb::offsets(zeros), 0, 2));
  check(fb::uint4x2{}, fb::per_block(scales, fb::float_zero_points(zeros), 0, 2));
  check(fb::uint4x2{}, fb::per_block(scales, fb::nf4, 0, 2));
}

TEST(search_arguments, are_refused_with_their_cause) {
  std::vector<float> x(64, 1), scales(2), weights(32, 1);
  const auto matrix = fb::view(x.data(), {2, 32});
  const auto expect = [&](fb::errc code, std::uint64_t index, auto scheme, auto... options) {
    EXPECT_TRUE(gives(fb::choose_qparams<std::int8_t>(matrix, scheme, options...), code, index));
    EXPECT_TRUE(gives(fb::reference::choose_qparams<std::int8_t>(matrix, scheme, options...), code, index));
    EXPECT_EQ(scales, std::vector<float>(2));
  };
  const auto rows = fb::per_token(scales);
  expect(fb::errc::importance_count, 0, rows, fb::search_scales, fb::importance(x));
  expect(fb::errc::overlap, 0, fb::per_token(fb::view(weights.data(), 2)), fb::search_scales, fb::importance(weights));
  weights[7] = -1;
  expect(fb::errc::invalid_importance, 7, rows, fb::search_scales, fb::importance(weights));
  expect(fb::errc::invalid_option, 0, fb::per_tensor{}, fb::search_scales, fb::recipe::executorch);
  expect(fb::errc::invalid_option, 0, fb::per_tensor(std::vector<fb::e8m0fnu>(1)), fb::signed_peak);
  expect(fb::errc::missing_zero_points, 0, rows, fb::signed_peak, fb::qrange{0, 15});
}

}  // namespace
}  // namespace search_test
