// Single values, and the references' model of each format, which is written apart from them.
#include <gtest/gtest.h>

#include <cmath>
#include <fewbits/reference/numbers.hpp>
#include <fewbits/value.hpp>

#include "support/patterns.hpp"

namespace fb = fewbits;

namespace value_test {
namespace {

/// Checks every finite pattern against the textbook formula, and that it survives a round trip.
template <class T>
void check_format(int exponent_bits, int mantissa_bits, int bias, double largest, int non_finite_count) {
  SCOPED_TRACE(fb::type_name<T>());
  const int magnitude_bits = exponent_bits + mantissa_bits;
  int non_finite = 0;
  for (int code = 0; code < 2 << magnitude_bits; ++code) {
    const auto value = fb::value_cast<double>(from_bits<T>(static_cast<std::uint64_t>(code)));
    if (!std::isfinite(value)) {
      ++non_finite;
      continue;
    }
    const int field = code % (1 << magnitude_bits) >> mantissa_bits;
    const int mantissa = code % (1 << mantissa_bits) + (field == 0 ? 0 : 1 << mantissa_bits);
    const double size = std::ldexp(mantissa, std::max(field, 1) - bias - mantissa_bits);
    ASSERT_EQ(bits_of(value), bits_of(code >> magnitude_bits == 0 ? size : -size)) << code;
    ASSERT_LE(size, largest);
    ASSERT_EQ(bits_of(fb::value_cast<T>(value)), static_cast<std::uint64_t>(code));
  }
  EXPECT_EQ(non_finite, non_finite_count);
  EXPECT_EQ(fb::limits<T>::max, largest);
  EXPECT_EQ(fb::limits<T>::min_subnormal, fb::value_cast<double>(from_bits<T>(1)));
}

TEST(value, every_pattern_has_its_textbook_value) {
  check_format<fb::bf16>(8, 7, 127, 0x1.FEp127, 256);
  check_format<fb::f16>(5, 10, 15, 65504, 2048);
  check_format<fb::e4m3fn>(4, 3, 7, 448, 2);
  check_format<fb::e5m2>(5, 2, 15, 57344, 8);
  check_format<fb::e4m3fnuz>(4, 3, 8, 240, 1);
  check_format<fb::e5m2fnuz>(5, 2, 16, 57344, 1);
  check_format<fb::e2m3fn>(2, 3, 1, 7.5, 0);
  check_format<fb::e3m2fn>(3, 2, 3, 28, 0);
  check_format<fb::e2m1x2>(2, 1, 1, 6, 0);
}

TEST(value, e8m0_is_a_power_of_two) {
  for (int code = 0; code < 255; ++code)
    EXPECT_EQ(fb::to_float(fb::e8m0fnu{static_cast<std::uint8_t>(code)}), std::ldexp(1.0, code - 127));
  EXPECT_TRUE(std::isnan(fb::to_float(fb::e8m0fnu{255})));
  EXPECT_EQ(fb::value_cast<fb::e8m0fnu>(3.0F).bits, 129);
  EXPECT_EQ(fb::value_cast<fb::e8m0fnu>(-1.0F).bits, 255);
  EXPECT_EQ(fb::value_cast<fb::e8m0fnu>(0.0F).bits, 255);
  EXPECT_EQ(fb::value_cast<fb::e8m0fnu>(0.0F, fb::overflow::saturate).bits, 0);
}

TEST(value, fp64_rounds_to_fp32_as_the_cpu_does) {
  std::uint64_t state = 1;
  for (int i = 0; i < 20000; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const double x = std::ldexp(static_cast<double>(state >> (i % 2 == 0 ? 11 : 39)), i % 300 - 210);
    ASSERT_EQ(bits_of(fb::value_cast<float>(x)), bits_of(static_cast<float>(x))) << x;
  }
}

/// The least draw that rounds towards zero.
int deciding_draw(const fb::detail::spec::number& x, const fb::detail::element_type& type) {
  namespace spec = fb::detail::spec;
  if (x.what != spec::kind::finite) return 0;
  const int exponent = std::max(x.exponent + spec::top_bit(x.significand), type.min_exponent);
  return static_cast<int>(spec::nearest_units(x, exponent - type.mantissa_bits - 16) % 65536);
}

/// Every pattern of a narrow type. Of a wide one, every short mantissa at each exponent, and its neighbours.
template <class From, class To>
void compare_with_model(bool saturates) {
  namespace detail = fb::detail;
  constexpr int bits = detail::format<From>::magnitude_bits + (detail::format<From>::is_signed ? 1 : 0);
  constexpr int unused = std::max(bits - 16, 0);
  for (std::uint64_t high = 0; high < std::uint64_t{1} << (bits - unused); ++high) {
    // The middle bits reach the ties of f16 and fp32, and the lowest go either side of them.
    const std::uint64_t middle = unused == 0 ? 0
                                             : (high * 0x9E3779B97F4A7C15 >> (64 - std::max(unused, 1))) &
                                                   ~std::uint64_t{0} << high % std::max(unused, 1);
    const std::uint64_t pattern =
        ((high << unused | middle) + (unused == 0 ? 0 : high % 3 - 1)) << (64 - bits) >> (64 - bits);
    const detail::spec::number exact = detail::spec::decode(pattern, detail::type_of<From>);
    const auto x = from_bits<From>(pattern);
    const auto rule = saturates ? fb::overflow::saturate : fb::overflow::unchecked;
    const auto wanted = [&](int draw) { return detail::spec::encode(exact, detail::type_of<To>, draw, saturates); };
    bool agrees = bits_of(fb::value_cast<To>(x, rule)) == wanted(detail::spec::no_draw);
    if constexpr (detail::format<To>::bits < 64) {
      const int draw = deciding_draw(exact, detail::type_of<To>) - (saturates ? 1 : 0);
      const fb::draw chance{static_cast<std::uint16_t>(draw)};
      agrees = agrees && bits_of(fb::value_cast<To>(x, chance, rule)) == wanted(chance.bits);
    }
    if (!agrees) FAIL() << fb::type_name<From>() << " " << pattern << " to " << fb::type_name<To>();
  }
}

template <class... Types>
struct all_pairs {
  template <class From>
  static void from() {
    for (const bool saturates : {false, true}) (compare_with_model<From, Types>(saturates), ...);
  }

  static void compare() { (from<Types>(), ...); }
};

TEST(value, casts_equal_the_references_model) {
  all_pairs<double, float, fb::bf16, fb::f16, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn, fb::e3m2fn,
            fb::e2m1x2, fb::e8m0fnu>::compare();
}

TEST(value, overflow_and_nan_follow_the_format) {
  constexpr auto saturate = fb::overflow::saturate;
  EXPECT_EQ(fb::value_cast<fb::f16>(1e6F, saturate).bits, 0x7BFF);
  EXPECT_EQ(fb::value_cast<fb::f16>(-INFINITY, saturate).bits, 0xFC00);
  EXPECT_EQ(fb::value_cast<fb::e5m2>(-INFINITY, saturate).bits, 0xFB);
  EXPECT_EQ(fb::value_cast<fb::e5m2>(1e6F).bits, 0x7C);
  EXPECT_EQ(fb::value_cast<fb::e4m3fnuz>(1e6F).bits, 0x80);
  EXPECT_EQ(fb::value_cast<fb::e4m3fnuz>(-1e-9F).bits, 0);
  EXPECT_EQ(fb::value_cast<fb::e2m1x2>(-INFINITY).bits, 0xF);
  EXPECT_EQ(fb::value_cast<fb::e3m2fn>(-NAN).bits, 0);
  EXPECT_EQ(fb::to_bf16(from_bits<float>(0xFF812345)).bits, 0xFFC1);
}

}  // namespace
}  // namespace value_test
