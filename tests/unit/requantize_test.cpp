// The operations that join two steps: fake quantize, requantize and the error report.
#include <cmath>
#include <fewbits/error_report.hpp>
#include <fewbits/reference/reference.hpp>
#include <fewbits/requantize.hpp>

#include "support/groupings.hpp"

namespace requantize_test {
namespace {

SUITE_ON_EACH_PATH(requantize);
SUITE_ON_EACH_PATH(error_report);

TEST_P(requantize, fake_quantize_agrees) {
  for_lengths_and_shapes(path(), 60, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<float>(shape, content::hostile);
    const auto out = s.output<float>(shape);
    const fb::stochastic dice = s.dice();
    with_any_scheme<fb::int4x2>(
        s, shape, [&](const auto& scheme) { ASSERT_AGREES(s, fake_quantize<fb::int4x2>, in, out, scheme); });
    const fb::per_tensor scheme = pick_per_tensor<fb::e4m3fn>(s);
    ASSERT_AGREES(s, fake_quantize<fb::e4m3fn>, in, out, scheme, dice);
  });
}

TEST_P(requantize, agrees_between_schemes) {
  for_lengths_and_shapes(path(), 60, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<fb::int4x2>(shape, content::bits);
    const auto out = s.output<std::int8_t>(shape);
    const grouping by = blocks_of(s, shape, 32);
    const auto scales = s.input<float>(by.count, content::scales);
    const auto blocks = fb::per_block(scales, by.axis, by.rows);
    with_any_scheme<fb::int4x2>(s, shape,
                                [&](const auto& from) { ASSERT_AGREES(s, requantize, in, out, from, blocks); });
    with_any_scheme<std::int8_t>(
        s, shape, [&](const auto& to) { ASSERT_AGREES(s, requantize, in, out, fb::per_tensor(0.3, 2), to); });
  });
}

// The ratios of these scales lie on both sides of the one from which the kernel checks its tiles.
TEST_P(requantize, agrees_between_single_scales) {
  for_lengths_and_shapes(path(), 10, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<std::int8_t>(shape, content::bits);
    const auto out = s.output<fb::int4x2>(shape);
    const fb::per_tensor from = pick_per_tensor<std::int8_t>(s);
    const fb::per_tensor to = pick_per_tensor<fb::int4x2>(s);
    ASSERT_AGREES(s, requantize, in, out, from, to);
  });
}

template <class Code>
void compare_round_trips(fb::isa set) {
  SCOPED_TRACE(fb::type_name<Code>());
  for (std::int64_t seed = 0; seed < 40; ++seed) {
    scene s(set, seed);
    const auto in =
        s.input<float>(s.pick<std::int64_t>({100, 256, 1500}), s.one_in(2) ? content::hostile : content::values);
    const auto out = s.output<float>(in.shape());
    const fb::per_tensor scheme = pick_per_tensor<Code>(s);
    auto& report = s.object<fb::error_report>();
    ASSERT_AGREES(s, fake_quantize<Code>, in, out, scheme);
    ASSERT_AGREES(s, measure_error<Code>, in, report, scheme);
  }
}

// These lack a negative zero, lack NaN, and are too wide for fp32's integers.
TEST_P(error_report, round_trips_through_each_kind_of_code_agree) {
  compare_round_trips<fb::e5m2fnuz>(path());
  compare_round_trips<fb::e2m1x2>(path());
  compare_round_trips<std::int32_t>(path());
}

TEST_P(error_report, of_two_tensors_agrees) {
  for_lengths_and_shapes(path(), 40, [](scene& s, const fb::dims& shape) {
    const content filling = s.values_or_hostile();
    const auto exact = s.input<double>(shape, filling);
    const auto rough = s.input<fb::bf16>(shape, filling);
    auto& report = s.object<fb::error_report>();
    ASSERT_AGREES(s, measure_error, exact, rough, report);
    ASSERT_AGREES(s, measure_error, rough, rough, report, fb::accumulate);
  });
}

TEST_P(error_report, of_a_scheme_agrees) {
  for_lengths_and_shapes(path(), 60, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<float>(shape, s.values_or_hostile());
    auto& report = s.object<fb::error_report>();
    with_any_scheme<fb::int4x2>(
        s, shape, [&](const auto& scheme) { ASSERT_AGREES(s, measure_error<fb::int4x2>, in, report, scheme); });
    ASSERT_AGREES(s, measure_error<fb::e4m3fn>, in, report, fb::per_tensor(0.004));
  });
}

TEST_P(error_report, has_known_figures) {
  const std::vector<float> x{0.25F, -3, 11, NAN};
  fb::error_report report;
  ASSERT_OK(fb::measure_error<fb::int4x2>(x, report, fb::per_tensor(1.0), path()));
  EXPECT_EQ(report.count, 3U);
  EXPECT_EQ(report.clipped, 1U);
  EXPECT_EQ(report.max_error, 4);
  EXPECT_DOUBLE_EQ(report.rms_error, std::sqrt(16.0625 / 3));
  EXPECT_NEAR(report.snr_db, 10 * std::log10(130.0625 / 16.0625), 1e-13);
  ASSERT_OK(fb::measure_error<fb::int4x2>(fb::view(&x[1], 1), report, fb::per_tensor(1.0), path()));
  EXPECT_EQ(report.snr_db, HUGE_VAL);
}

}  // namespace
}  // namespace requantize_test
