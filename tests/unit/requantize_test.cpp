// The operations that join two steps: fake quantize, requantize and the error report.
#include <cmath>
#include <fewbits/error_report.hpp>
#include <fewbits/reference/reference.hpp>
#include <fewbits/requantize.hpp>

#include "support/groupings.hpp"

namespace requantize_test {
namespace {

SUITE_ON_EACH_TARGET(requantize);
SUITE_ON_EACH_TARGET(error_report);

TEST_P(requantize, fake_quantize_agrees) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, content::specials);
    const auto out = t.output<float>(shape);
    const fb::stochastic rng = t.pick_stochastic();
    with_any_scheme<fb::int4x2>(
        t, shape, [&](const auto& scheme) { ASSERT_AGREES(t, fake_quantize<fb::int4x2>, in, out, scheme); });
    const fb::per_tensor scheme = pick_per_tensor<fb::e4m3fn>(t);
    ASSERT_AGREES(t, fake_quantize<fb::e4m3fn>, in, out, scheme, rng);
  });
}

TEST_P(requantize, agrees_between_schemes) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<fb::int4x2>(shape, content::bits);
    const auto out = t.output<std::int8_t>(shape);
    const grouping by = blocks_of(t, shape, 32);
    const auto scales = t.input<float>(by.count, content::scales);
    const auto blocks = fb::per_block(scales, by.axis, by.rows);
    with_any_scheme<fb::int4x2>(t, shape,
                                [&](const auto& from) { ASSERT_AGREES(t, requantize, in, out, from, blocks); });
    with_any_scheme<std::int8_t>(
        t, shape, [&](const auto& to) { ASSERT_AGREES(t, requantize, in, out, fb::per_tensor(0.3, 2), to); });
  });
}

// The ratios of these scales lie on both sides of the one from which the kernel checks its quads.
TEST_P(requantize, agrees_between_single_scales) {
  for_lengths_and_shapes(target(), 10, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<std::int8_t>(shape, content::bits);
    const auto out = t.output<fb::int4x2>(shape);
    const fb::per_tensor from = pick_per_tensor<std::int8_t>(t);
    const fb::per_tensor to = pick_per_tensor<fb::int4x2>(t);
    ASSERT_AGREES(t, requantize, in, out, from, to);
  });
}

template <class Code>
void compare_round_trips(fb::isa set) {
  SCOPED_TRACE(fb::type_name<Code>());
  for (std::int64_t seed = 0; seed < 40; ++seed) {
    trial t(set, seed);
    const auto in =
        t.input<float>(t.pick<std::int64_t>({100, 256, 1500}), t.one_in(2) ? content::specials : content::values);
    const auto out = t.output<float>(in.shape());
    const fb::per_tensor scheme = pick_per_tensor<Code>(t);
    auto& report = t.object<fb::error_report>();
    ASSERT_AGREES(t, fake_quantize<Code>, in, out, scheme);
    ASSERT_AGREES(t, measure_error<Code>, in, report, scheme);
  }
}

// These lack a negative zero, lack NaN, and are too wide for fp32's integers.
TEST_P(error_report, round_trips_through_each_kind_of_code_agree) {
  compare_round_trips<fb::e5m2fnuz>(target());
  compare_round_trips<fb::e2m1x2>(target());
  compare_round_trips<std::int32_t>(target());
}

TEST_P(error_report, of_two_tensors_agrees) {
  for_lengths_and_shapes(target(), 40, [](trial& t, const fb::dims& shape) {
    const content filling = t.values_or_specials();
    const auto exact = t.input<double>(shape, filling);
    const auto rough = t.input<fb::bf16>(shape, filling);
    auto& report = t.object<fb::error_report>();
    ASSERT_AGREES(t, measure_error, exact, rough, report);
    ASSERT_AGREES(t, measure_error, rough, rough, report, fb::accumulate);
  });
}

TEST_P(error_report, of_a_scheme_agrees) {
  for_lengths_and_shapes(target(), 60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, t.values_or_specials());
    auto& report = t.object<fb::error_report>();
    with_any_scheme<fb::int4x2>(
        t, shape, [&](const auto& scheme) { ASSERT_AGREES(t, measure_error<fb::int4x2>, in, report, scheme); });
    ASSERT_AGREES(t, measure_error<fb::e4m3fn>, in, report, fb::per_tensor(0.004));
  });
}

TEST_P(error_report, has_known_figures) {
  const std::vector<float> x{0.25F, -3, 11, NAN};
  fb::error_report report;
  ASSERT_OK(fb::measure_error<fb::int4x2>(x, report, fb::per_tensor(1.0), target()));
  EXPECT_EQ(report.count, 3U);
  EXPECT_EQ(report.clipped, 1U);
  EXPECT_EQ(report.max_error, 4);
  EXPECT_DOUBLE_EQ(report.rms_error, std::sqrt(16.0625 / 3));
  EXPECT_NEAR(report.snr_db, 10 * std::log10(130.0625 / 16.0625), 1e-13);
  ASSERT_OK(fb::measure_error<fb::int4x2>(fb::view(&x[1], 1), report, fb::per_tensor(1.0), target()));
  EXPECT_EQ(report.snr_db, HUGE_VAL);
}

}  // namespace
}  // namespace requantize_test
