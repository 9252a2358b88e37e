#include <array>
#include <fewbits/quantize.hpp>

#if __has_include(<span>)
#include <span>
#endif
#ifdef __STDCPP_BFLOAT16_T__
#include <stdfloat>
#endif

#include "foreign_type.hpp"

namespace {

TEST(standard_types, span_is_a_tensor_and_an_array_of_scales) {
#ifdef __cpp_lib_span
  const std::array<float, 5> values{99, 1, 2, 3, 4};
  const std::array<float, 2> scales{0.5F, 0.25F};
  std::array<std::int8_t, 6> codes{};
  const auto scheme = fewbits::per_block(std::span(scales), 0, 2);
  ASSERT_TRUE(fewbits::quantize(std::span(values).subspan(1), std::span(codes).subspan<1, 4>(), scheme).ok());
  EXPECT_EQ(codes, (std::array<std::int8_t, 6>{0, 2, 4, 12, 16, 0}));
#else
  GTEST_SKIP() << "no std::span";
#endif
}

TEST(standard_types, float16) {
#if defined(__FLT16_MANT_DIG__) && !defined(FEWBITS_PORTABLE) && \
    (defined(__clang__) || defined(__SSE2__) || __GNUC__ >= 13)
  __extension__ using float16 = _Float16;
  expect_agrees_with_own_casts<float16>();
#else
  GTEST_SKIP() << "no _Float16";
#endif
}

TEST(standard_types, bfloat16) {
#ifdef __STDCPP_BFLOAT16_T__
  expect_agrees_with_own_casts<std::bfloat16_t>();
#else
  GTEST_SKIP() << "no std::bfloat16_t";
#endif
}

}  // namespace
