#include <gtest/gtest.h>

#include <cstdint>
#include <fewbits/any_view.hpp>
#include <fewbits/limits.hpp>
#include <fewbits/quantize.hpp>
#include <vector>

namespace {

namespace fb = fewbits;

template <class... Types>
void expect_names_agree() {
  ([] { EXPECT_STREQ(fb::name(fb::dtype_of<Types>), fb::type_name<Types>()); }(), ...);
}

TEST(any_view, every_element_type_has_a_dtype_of_its_name) {
  expect_names_agree<double, float, fb::bf16, fb::f16, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn,
                     fb::e3m2fn, fb::e2m1x2, fb::e8m0fnu, fb::int2x4, fb::uint2x4, fb::int4x2, fb::uint4x2, std::int8_t,
                     std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t, long, long long,
                     const std::uint64_t>();
  EXPECT_EQ(fb::dtype_of<bool>, fb::dtype::unknown);
  EXPECT_STREQ(fb::name(static_cast<fb::dtype>(200)), "unknown");
}

TEST(any_view, keeps_the_layout_of_a_slice_and_of_a_whole_tensor) {
  fb::int4x2 codes[8] = {};
  fb::view<fb::int4x2> typed;
  ASSERT_TRUE(fb::any_view(fb::view(codes, {2, 3}, {-7, 2}, 9)).get(typed).ok());
  EXPECT_EQ(typed.data(), codes);
  EXPECT_EQ(typed.shape(), fb::dims(2, 3));
  EXPECT_EQ(typed.strides(), fb::dims(-7, 2));
  EXPECT_EQ(typed.first(), 9);

  // Only a whole packed tensor has its last byte padded, so the difference matters.
  ASSERT_TRUE(fb::any_view(fb::dtype::int4, static_cast<void*>(codes), {3, 3}).get(typed).ok());
  EXPECT_FALSE(typed.is_slice());
  EXPECT_EQ(typed.size(), 9U);
}

TEST(any_view, a_refusal_leaves_the_result_alone) {
  const float values[2] = {};
  const fb::any_view constant(fb::dtype::fp32, values, 2);
  fb::view<float> writable;
  fb::view<const double> wider;
  EXPECT_EQ(constant.get(writable).code, fb::errc::read_only);
  EXPECT_EQ(constant.get(wider).code, fb::errc::unsupported_type);
  EXPECT_EQ(fb::any_view().get(writable).code, fb::errc::unsupported_type);
  EXPECT_EQ(writable.data(), nullptr);
  EXPECT_EQ(wider.data(), nullptr);
}

fb::status quantize_halves(const fb::any_view& x, const fb::any_view& codes) {
  return fb::visit<const float, const fb::bf16>(x, [&](auto in) {
    return fb::visit<std::int8_t>(codes, [&](auto out) { return fb::quantize(in, out, fb::per_tensor{0.5F}); });
  });
}

TEST(visit, calls_the_operation_for_the_run_time_types) {
  std::vector<float> singles{1, -2};
  const std::vector<fb::bf16> halves{{0x4040}, {0x4080}};
  std::vector<std::int8_t> codes(2);
  const fb::any_view out(fb::dtype::int8, codes.data(), 2);
  ASSERT_TRUE(quantize_halves({fb::dtype::fp32, singles.data(), 2}, out).ok());
  EXPECT_EQ(codes, (std::vector<std::int8_t>{2, -4}));
  ASSERT_TRUE(quantize_halves({fb::dtype::bf16, halves.data(), 2}, out).ok());
  EXPECT_EQ(codes, (std::vector<std::int8_t>{6, 8}));
}

TEST(visit, reports_unlisted_types_read_only_outputs_and_the_operations_own_errors) {
  const float values[2] = {1, 2};
  std::vector<std::int8_t> codes{7, 7};
  const fb::any_view in(fb::dtype::fp32, values, 2);
  const fb::any_view out(fb::dtype::int8, codes.data(), 2);
  EXPECT_EQ(quantize_halves({fb::dtype::f16, values, 2}, out).code, fb::errc::unsupported_type);
  EXPECT_EQ(quantize_halves(in, {fb::dtype::uint8, codes.data(), 2}).code, fb::errc::unsupported_type);
  EXPECT_EQ(quantize_halves(in, fb::view<const std::int8_t>(codes.data(), 2)).code, fb::errc::read_only);
  EXPECT_EQ(quantize_halves(in, {fb::dtype::int8, codes.data(), 1}).code, fb::errc::shape_mismatch);
  EXPECT_EQ(codes, (std::vector<std::int8_t>{7, 7}));
}

}  // namespace
