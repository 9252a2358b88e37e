// Bad arguments get a status that names the cause, from kernels and references alike, and nothing is written.
#include <cmath>
#include <fewbits/fewbits.hpp>
#include <set>

#include "support/patterns.hpp"
#include "support/targets.hpp"

namespace arguments_test {
namespace {

class arguments : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(x, std::vector<float>(128, 3));
    EXPECT_EQ(unpacked(h), patterns(128, 7));
    EXPECT_EQ(q, std::vector<std::int8_t>(128, 7));
  }

  std::vector<float> x = std::vector<float>(128, 3);
  std::vector<fb::bf16> h = std::vector<fb::bf16>(128, {7});
  std::vector<std::int8_t> q = std::vector<std::int8_t>(128, 7);
  fb::view<float> matrix{x.data(), {4, 32}};
  std::vector<float> scales = std::vector<float>(4, 1);
  std::vector<std::int32_t> zero_points = std::vector<std::int32_t>(4);
};

#define EXPECT_FAULT(code, index, ...)                        \
  EXPECT_TRUE(gives(fb::__VA_ARGS__, fb::errc::code, index)); \
  EXPECT_TRUE(gives(fb::reference::__VA_ARGS__, fb::errc::code, index))

TEST_F(arguments, tensors) {
  const auto out = [&](const fb::dims& shape) { return fb::view(h.data(), shape); };
  EXPECT_FAULT(null_data, 0, convert(fb::view<float>(nullptr, 128), out(128)));
  EXPECT_FAULT(ok, 0, convert(fb::view<float>(nullptr, {5, 0}), fb::view<fb::bf16>()));
  EXPECT_FAULT(negative_size, 0, convert(matrix, out({-4, -32})));
  EXPECT_FAULT(rank_too_large, 0, convert(matrix, out({1, 1, 1, 1, 1, 1, 1, 4, 32})));
  EXPECT_FAULT(size_overflow, 0, convert(matrix, out({1L << 32, 1L << 32})));
  EXPECT_FAULT(size_overflow, 0, convert(fb::view(x.data(), {4, 32}, {INT64_MAX, 1}), out(128)));
  EXPECT_FAULT(stride_count, 0, convert(fb::view(x.data(), {4, 32}, {1}), out(128)));
  EXPECT_FAULT(shape_mismatch, 0, convert(matrix, out(127)));
  EXPECT_FAULT(shape_mismatch, 0, convert(matrix, out({32, 4})));
  EXPECT_FAULT(self_overlap, 0, convert(matrix, fb::view(h.data(), {4, 32}, {16, 1})));
}

TEST_F(arguments, overlap_other_than_in_place) {
  auto* const inside = reinterpret_cast<fb::bf16*>(x.data());
  EXPECT_FAULT(overlap, 0, convert(matrix, fb::view(inside + 1, 128)));
  EXPECT_FAULT(overlap, 0, convert(fb::view(x.data(), 128), fb::view(inside + 128, 128)));
  EXPECT_FAULT(overlap, 0, convert(fb::view(x.data(), {4, 32}, {1, 4}), fb::view(inside, 128)));
  const fb::view<std::int8_t> codes(reinterpret_cast<std::int8_t*>(scales.data()), {4, 4});
  EXPECT_FAULT(overlap, 0, quantize(fb::view(x.data(), {4, 4}), codes, fb::per_token(scales)));
}

TEST_F(arguments, boxes_and_noise) {
  const fb::stochastic rng{1};
  EXPECT_FAULT(box_rank, 0, convert(matrix, h, rng, fb::within({4, 32}, {0})));
  EXPECT_FAULT(box_outside_tensor, 0, convert(matrix, h, rng, fb::within({8, 32}, {5, 0})));
  EXPECT_FAULT(box_outside_tensor, 0, convert(matrix, h, rng, fb::within({8, 32}, {-1, 0})));
  const std::vector<std::uint16_t> draws(127);
  EXPECT_FAULT(shape_mismatch, 0, convert(matrix, h, fb::noise(draws)));
}

TEST_F(arguments, schemes) {
  EXPECT_FAULT(invalid_axis, 0, quantize(matrix, q, fb::per_channel(scales, 2)));
  EXPECT_FAULT(invalid_axis, 0, quantize(matrix, q, fb::per_channel(scales, -3)));
  EXPECT_FAULT(scale_count, 0, quantize(matrix, q, fb::per_channel(scales, 1)));
  EXPECT_FAULT(scale_count, 0, quantize(matrix, q, fb::per_tensor(scales)));
  EXPECT_FAULT(invalid_block_size, 0, quantize(matrix, q, fb::per_block(scales, 1, 0)));
  EXPECT_FAULT(zero_point_count, 0, quantize(matrix, q, fb::per_token(scales, fb::view(zero_points.data(), 3))));
}

TEST_F(arguments, arrays_in_the_wrong_order) {
  std::vector<float> eight(8, 1);
  std::vector<std::int32_t> zeros(8);
  std::vector<fb::range> ranges(8);
  const fb::view transposed(eight.data(), {2, 4});
  const fb::view codes(q.data(), {4, 32});
  const auto blocks = fb::per_block(transposed, 1, 16);
  fb::error_report report;
  EXPECT_FAULT(scale_shape, 0, quantize(matrix, q, blocks));
  EXPECT_FAULT(scale_shape, 0, dequantize(codes, x, blocks));
  EXPECT_FAULT(scale_shape, 0, quantize_dynamic(matrix, q, blocks));
  EXPECT_FAULT(scale_shape, 0, fake_quantize<std::int8_t>(matrix, x, blocks));
  EXPECT_FAULT(scale_shape, 0, requantize(codes, q, fb::per_tensor{1.0}, blocks));
  EXPECT_FAULT(scale_shape, 0, measure_error<std::int8_t>(matrix, report, blocks));
  EXPECT_FAULT(scale_shape, 0, quantize(matrix, q, fb::per_tile(fb::view(eight.data(), {4, 2}), 2, 8)));
  EXPECT_FAULT(scale_shape, 0, quantize(fb::view(x.data(), {4, 2, 16}), q, fb::per_token(transposed)));
  EXPECT_FAULT(zero_point_shape, 0, quantize(matrix, q, fb::per_block(eight, fb::view(zeros.data(), {2, 4}), 1, 16)));
  EXPECT_FAULT(range_shape, 0, measure_ranges(matrix, fb::view(ranges.data(), {2, 4}), fb::by_block{1, 16}));
  EXPECT_FAULT(scale_shape, 0, choose_qparams<std::int8_t>(fb::view(ranges.data(), {4, 2}), blocks));
  EXPECT_EQ(eight, std::vector<float>(8, 1));
}

TEST(shaped_scales, must_regroup_the_grid) {
  std::vector<float> x(2 * 3 * 9);
  std::vector<std::int8_t> q(x.size());
  const std::vector<float> scales(30, 1);
  const auto with = [&](const fb::dims& shape) {
    return fb::quantize(fb::view(x.data(), {2, 3, 9}), q, fb::per_block(fb::view(scales.data(), shape), -1, 2));
  };
  for (const fb::dims& shape : {fb::dims{30}, {6, 5}, {2, 15}, {30, 1}, {1, 2, 1, 3, 5}}) ASSERT_OK(with(shape));
  for (const fb::dims& shape : {fb::dims{5, 6}, {3, 2, 5}, {3, 10}, {15, 2}}) {
    EXPECT_TRUE(gives(with(shape), fb::errc::scale_shape));
  }
  // The array may be the finer of the two.
  ASSERT_OK(fb::quantize(fb::view(x.data(), {6, 9}), q, fb::per_block(fb::view(scales.data(), {2, 3, 5}), -1, 2)));
}

TEST_F(arguments, parameters) {
  for (const float bad : {0.0F, 1e-40F, INFINITY, NAN}) {
    scales[2] = bad;
    EXPECT_FAULT(invalid_scale, 2, quantize(matrix, q, fb::per_token(scales, zero_points)));
    EXPECT_FAULT(invalid_scale, 0, quantize(matrix, q, fb::per_tensor{bad}));
  }
  scales[2] = -1;
  zero_points[3] = 128;
  EXPECT_FAULT(invalid_zero_point, 3, quantize(matrix, q, fb::per_token(scales, zero_points)));
  EXPECT_FAULT(invalid_zero_point, 0, quantize(matrix, q, fb::per_tensor{1.0, UINT64_MAX}));
  EXPECT_FAULT(invalid_scale, 0, dequantize(q, x, fb::per_tensor{1e39}));
}

TEST_F(arguments, code_ranges) {
  const fb::per_tensor one{1.0};
  EXPECT_FAULT(empty_range, 0, quantize(x, q, one, fb::qrange{3, 3}));
  EXPECT_FAULT(reversed_range, 0, quantize(x, q, one, fb::qrange{3, -3}));
  EXPECT_FAULT(range_outside_type, 0, quantize(x, q, one, fb::qrange{0, 255}));
}

TEST_F(arguments, choosing) {
  EXPECT_FAULT(missing_zero_points, 0, choose_qparams<std::uint8_t>(matrix, fb::per_token(scales)));
  EXPECT_FAULT(zero_point_type, 0, choose_qparams<std::uint8_t>(matrix, fb::per_token(scales, fb::view(q.data(), 4))));
  EXPECT_FAULT(invalid_min_scale, 0, choose_qparams<std::int8_t>(matrix, fb::per_token(scales), fb::min_scale{-1}));
  EXPECT_FAULT(invalid_option, 0, choose_qparams<fb::e5m2>(matrix, fb::per_token(scales), fb::recipe::minmax));
  EXPECT_FAULT(read_only, 0,
               choose_qparams<std::int8_t>(matrix, fb::per_tensor(fb::view<const float>(scales.data(), 1))));
  std::vector<fb::f16> halves(1);
  EXPECT_FAULT(scale_overflow, 0, choose_qparams<std::int8_t>(std::vector<float>{1e9F}, fb::per_tensor(halves)));
  std::vector<fb::range> ranges{{0, 1}, {2, 1}, {0, 1}, {0, 1}};
  EXPECT_FAULT(reversed_range, 1, choose_qparams<std::int8_t>(ranges, fb::per_token(scales)));
  ranges[1] = {-65505, 0};
  EXPECT_FAULT(out_of_range, 1,
               choose_qparams<std::int8_t>(ranges, fb::per_token(scales), fb::measured_from<fb::f16>{}));
  EXPECT_FAULT(range_count, 0, measure_ranges(matrix, ranges, fb::by_tensor{}));
}

TEST_F(arguments, an_instruction_set_that_cannot_run) {
  const fb::isa foreign = fb::supported(fb::isa::neon) ? fb::isa::avx2 : fb::isa::neon;
  EXPECT_TRUE(gives(fb::convert(x, h, foreign), fb::errc::unsupported_isa));
  EXPECT_TRUE(gives(fb::quantize(x, q, fb::per_tensor{1.0}, foreign), fb::errc::unsupported_isa));
}

TEST(status, every_cause_has_its_own_message) {
  std::set<std::string> messages;
  constexpr int count = static_cast<int>(fb::errc::launch_failed) + 1;
  for (int code = 0; code <= count; ++code) messages.insert(fb::message(static_cast<fb::errc>(code)));
  EXPECT_EQ(messages.size(), std::size_t{count} + 1);
}

}  // namespace
}  // namespace arguments_test
