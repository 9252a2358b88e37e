#include <fewbits/any_view.hpp>
#include <fewbits/interop/c10.hpp>

#include "foreign_type.hpp"

namespace {

TEST(c10, bfloat16) { expect_agrees_with_own_casts<c10::BFloat16>(); }

TEST(c10, half) { expect_agrees_with_own_casts<c10::Half>(); }

TEST(c10, float8_and_float4) {
#if __has_include(<c10/util/Float4_e2m1fn_x2.h>)
  using fewbits::dtype;
  using fewbits::dtype_of;
  expect_agrees_with_own_casts<c10::Float8_e5m2>();
  EXPECT_EQ(dtype_of<c10::Float8_e4m3fn>, dtype::e4m3fn);
  EXPECT_EQ(dtype_of<c10::Float8_e4m3fnuz>, dtype::e4m3fnuz);
  EXPECT_EQ(dtype_of<c10::Float8_e5m2fnuz>, dtype::e5m2fnuz);
  EXPECT_EQ(dtype_of<c10::Float8_e8m0fnu>, dtype::e8m0fnu);
  EXPECT_EQ(dtype_of<c10::Float4_e2m1fn_x2>, dtype::e2m1);
#else
  GTEST_SKIP() << "this PyTorch is too old to have them all";
#endif
}

}  // namespace
