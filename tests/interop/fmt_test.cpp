#include <gtest/gtest.h>

#include <fewbits/interop/fmt.hpp>
#include <string>
#include <vector>

namespace {

namespace fb = fewbits;

TEST(fmt, prints_floats_by_value) {
  EXPECT_EQ(fmt::format("{} {}", fb::bf16{0x3FC0}, fb::f16{0xFBFF}), "1.5 -65504");
  EXPECT_EQ(fmt::format("{} {} {}", fb::e4m3fn{0x7E}, fb::e4m3fn{0x7F}, fb::e5m2{0xFC}), "448 nan -inf");
  EXPECT_EQ(fmt::format("{} {}", fb::e4m3fnuz{0x7F}, fb::e5m2fnuz{0x7F}), "240 57344");
  EXPECT_EQ(fmt::format("{} {} {}", fb::e2m3fn{0x1F}, fb::e3m2fn{0x3F}, fb::e8m0fnu{125}), "7.5 -28 0.25");
  EXPECT_EQ(fmt::format("{:+8.3f}", fb::bf16{0x3FC0}), "  +1.500");
}

TEST(fmt, prints_packed_bytes_first_element_first) {
  EXPECT_EQ(fmt::format("{} {}", fb::int4x2{0x87}, fb::uint4x2{0x87}), "[7, -8] [7, 8]");
  EXPECT_EQ(fmt::format("{} {}", fb::int2x4{0xE4}, fb::uint2x4{0xE4}), "[0, 1, -2, -1] [0, 1, 2, 3]");
  EXPECT_EQ(fmt::format("{} {:.1f}", fb::e2m1x2{0xF1}, fb::e2m1x2{0x82}), "[0.5, -6] [1.0, -0.0]");
}

TEST(fmt, prints_an_index_only_where_the_cause_has_one) {
  const std::string overflow = fb::message(fb::errc::out_of_range);
  EXPECT_EQ(fmt::format("{}", fb::status{fb::errc::out_of_range, 0}), overflow + " (index 0)");
  EXPECT_EQ(fmt::format("{}", fb::errc::out_of_range), overflow);
  EXPECT_EQ(fmt::format("{}", fb::status{fb::errc::overlap}), fb::message(fb::errc::overlap));
  EXPECT_EQ(fmt::format("{:>4}", fb::status{}), "  ok");
}

TEST(fmt, prints_names_and_shapes) {
  EXPECT_EQ(fmt::format("{:<7}{}", fb::isa::avx2, fb::dtype::int4), "avx2   int4");
  EXPECT_EQ(fmt::format("{}{:>9}", fb::dims(), fb::dims(2, -3)), "[]  [2, -3]");
  EXPECT_EQ(fmt::format("{}", fb::dims(1, 2, 3, 4, 5, 6, 7, 8, 9)), "[1, 2, 3, 4, 5, 6, 7, 8, ...]");
  const std::vector<std::int64_t> longest(8, INT64_MIN);
  EXPECT_EQ(fmt::format("{}", fb::dims(longest)), fmt::format("{}", longest));
}

}  // namespace
