// fp8, fp6 and fp4 to and from bf16, which vector targets do in narrow lanes wherever the scales are powers of two.
#include <fewbits/fewbits.hpp>

#include "conversions.hpp"

namespace small_floats_test {
namespace {

SUITE_ON_EACH_TARGET(small_floats);

using every_type = type_list<fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn, fb::e3m2fn, fb::e2m1x2>;
/// The tables of each type are tested without scales. These have the three kinds of special patterns, and both widths.
using scaled_types = type_list<fb::e5m2, fb::e4m3fnuz, fb::e2m1x2>;

/// The narrow lanes take the scales from 2^-63 to 2^64, and their reciprocals.
constexpr int scale_codes[] = {0, 62, 63, 64, 65, 127, 130, 190, 191, 192, 254, 255};

std::vector<fb::e8m0fnu> scales_for(std::size_t count, int code) {
  return packed<fb::e8m0fnu>(patterns(count / 32, static_cast<std::uint64_t>(code)));
}

/// Every byte, so also fp6's spare bits, at places that differ from one round to the next.
template <class Code>
std::vector<Code> every_byte() {
  std::vector<Code> codes(512);
  for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = from_bits<Code>((i < 256 ? i : 37 * i) % 256);
  return codes;
}

template <class Code, class Scheme>
void expect_dequantized(const std::vector<Code>& codes, const Scheme& scheme, fb::isa set) {
  std::vector<fb::bf16> wanted(codes.size() * 8 / fb::limits<Code>::bits), found = wanted;
  ASSERT_OK(fb::reference::dequantize(codes, wanted, scheme));
  ASSERT_OK(fb::dequantize(codes, found, scheme, set));
  ASSERT_EQ(unpacked(found), unpacked(wanted)) << fb::type_name<Code>();
}

template <class Code, class Scheme>
void expect_quantized(const std::vector<fb::bf16>& x, const Scheme& scheme, fb::isa set) {
  auto wanted = packed<Code>(patterns(x.size())), found = wanted;
  ASSERT_OK(fb::reference::quantize(x, wanted, scheme));
  ASSERT_OK(fb::quantize(x, found, scheme, set));
  ASSERT_EQ(unpacked(found), unpacked(wanted)) << fb::type_name<Code>();
}

TEST_P(small_floats, every_byte_converts_to_bf16) {
  every_type::for_each([](auto code) { expect_as_reference<fb::bf16>(every_byte<decltype(code)>(), target()); });
}

TEST_P(small_floats, every_bf16_converts) {
  const auto x = packed<fb::bf16>(all_patterns<fb::bf16>());
  every_type::for_each([&](auto code) { expect_as_reference<decltype(code)>(x, target()); });
  scaled_types::for_each([&](auto code) { expect_as_reference<decltype(code)>(x, target(), fb::overflow::saturate); });
}

TEST_P(small_floats, every_byte_dequantizes_under_every_power) {
  scaled_types::for_each([](auto code) {
    const auto codes = every_byte<decltype(code)>();
    const std::size_t count = codes.size() * 8 / fb::limits<decltype(code)>::bits;
    for (int scale = 0; scale < 256; ++scale) expect_dequantized(codes, fb::mx(scales_for(count, scale)), target());
  });
  for (const double scale : {1.0, 0x1p-63, 0x1p-125, 0x1p64, 0x1p65, -2.0, 0.0, 1.5})
    expect_dequantized(every_byte<fb::e2m1x2>(), fb::per_tensor{scale}, target());
}

TEST_P(small_floats, every_bf16_quantizes_under_powers) {
  const auto x = packed<fb::bf16>(all_patterns<fb::bf16>());
  scaled_types::for_each([&](auto code) {
    for (const int scale : scale_codes)
      expect_quantized<decltype(code)>(x, fb::mx(scales_for(x.size(), scale)), target());
  });
  for (const double scale : {0.25, -2.0, 1.5}) expect_quantized<fb::e2m1x2>(x, fb::per_tensor{scale}, target());
}

TEST_P(small_floats, one_other_scale_is_noticed_wherever_it_lies) {
  constexpr std::size_t groups = 36;
  auto codes = every_byte<fb::e2m1x2>();
  codes.resize(groups * 8);
  std::vector<fb::bf16> x(groups * 16);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = from_bits<fb::bf16>(0x3E00 + 29 * i % 0x300 + i % 2 * 0x8000);
  for (std::size_t other = 0; other <= groups; ++other) {
    std::vector<float> scales(groups);
    for (std::size_t k = 0; k < groups; ++k) scales[k] = k == other ? 0.7F : static_cast<float>(1 << k % 3);
    expect_dequantized(codes, fb::per_block(scales, 0, 16), target());
    expect_quantized<fb::e2m1x2>(x, fb::per_block(scales, 0, 16), target());
  }
}

// Each call has blocks of one size, so that a kernel which gives up on tiny or huge ones still does the others.
TEST_P(small_floats, mx_chooses_and_rounds_bf16_of_every_size) {
  scaled_types::for_each([](auto code) {
    for (std::int64_t exponent = 0; exponent < 255; ++exponent) {
      trial t(target(), exponent);
      const auto x = t.output<fb::bf16>(256);
      for (std::int64_t i = 0; i < 256; ++i) {
        const std::int64_t size = i / 32 == 5 ? 0 : 128 * exponent + 127 - t.below(t.pick({500, 4500}));
        x.data()[i] =
            from_bits<fb::bf16>(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 0) + 0x8000 * t.below(2)));
      }
      const auto codes = t.output<decltype(code)>(256);
      const auto scheme = fb::mx(t.output<fb::e8m0fnu>(8), 0, t.pick({fb::mx_rule::floor, fb::mx_rule::ceil}));
      ASSERT_AGREES_INLINED(t, quantize_dynamic, x, codes, scheme);
    }
  });
}

// Kernels that always declined would still agree.
TEST_P(small_floats, the_narrow_lanes_take_ordinary_scales_and_empty_blocks) {
  using namespace fb::detail;
  every_type::for_each([](auto code) { EXPECT_TRUE(fits_byte_tables<decltype(code)>()); });
  const std::vector<u32> factors(32, power_of_two<-7>);
  const span_qparams found = qparams_from(factors.data(), nullptr, 0, 32, increment_for(32));
  EXPECT_TRUE(scalar::has_plain_powers<broadcast::aligned>(found, 512));

  std::vector<fb::bf16> x(256);
  x[40] = fb::to_bf16(3.0F);
  std::vector<fb::e2m1x2> codes(128);
  std::vector<fb::e8m0fnu> scales(8);
  const auto scheme = fb::mx(scales);
  EXPECT_TRUE(try_fast_path_out_of_line(
      input_operand(x), output_operand(codes), gather_options(target()),
      make_choice_planner<fb::bf16, fb::e2m1x2, /*Quantizes=*/true, bare_t<decltype(scheme)>, 0>(target(), scheme)));
}

}  // namespace
}  // namespace small_floats_test
