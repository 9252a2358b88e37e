// What docs/reference/numerics.md promises of chosen parameters, for every value type, recipe, code type and type of
// scale, at both ends of the values' range. The kernels choose. The references, which cost little to compile for so
// many types, make the round trips; other tests hold the kernels to those.
#include <array>
#include <cmath>
#include <fewbits/qparams.hpp>
#include <fewbits/ranges.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/trial.hpp"

namespace promises_test {
namespace {

SUITE_ON_EACH_TARGET(promises);

constexpr std::size_t group_size = 4;
constexpr std::size_t group_count = 19;  // a vector of groups and a tail
using group = std::array<double, group_size>;

struct settings {
  fb::recipe recipe;
  fb::qrange range;
  fb::min_scale least;
};

struct parameters {
  std::array<double, group_count> scales;
  std::array<std::int32_t, group_count> zero_points;
};

template <class To, class From, std::size_t Count>
std::array<To, Count> cast(const std::array<From, Count>& from) {
  std::array<To, Count> to{};
  for (std::size_t i = 0; i < Count; ++i) to[i] = fb::value_cast<To>(from[i]);
  return to;
}

template <class Code, class Call>
fb::status with_range(const settings& given, Call call) {
  if constexpr (fb::detail::format<Code>::is_float) {
    return call();
  } else {
    return call(given.range);
  }
}

/// A value or scale type, as data.
struct float_type {
  const char* name;
  double largest;
  double smallest;
  double (*rounded)(double);
  fb::per_tensor (*blank)();  // stores its scale in this type
};

template <class T>
constexpr float_type describe() {
  return {fb::type_name<T>(), std::min(fb::limits<T>::max, fb::limits<float>::max),
          std::max(fb::limits<T>::min_subnormal, fb::limits<float>::min_subnormal),
          [](double x) { return fb::value_cast<double>(fb::value_cast<T>(fb::value_cast<float>(x))); },
          [] { return fb::per_tensor(std::array<T, 1>{}, std::array<std::int32_t, 1>{}); }};
}

constexpr float_type scale_types[] = {describe<double>(), describe<float>(), describe<fb::bf16>(), describe<fb::f16>()};

using tensor = std::array<double, group_size * group_count>;
using chooser = fb::status (*)(const tensor&, const settings&, fb::isa, parameters&);

template <class Value, class Code, class Scale>
fb::status choose(const tensor& x, const settings& given, fb::isa set, parameters& chosen) {
  const auto values = cast<Value>(x);
  std::array<Scale, group_count> scales{};
  const fb::status outcome = with_range<Code>(given, [&](auto... range) {
    return fb::choose_qparams<Code>(values, fb::per_block(scales, chosen.zero_points, 0, group_size), given.recipe,
                                    given.least, set, range...);
  });
  chosen.scales = cast<double>(scales);
  return outcome;
}

/// Quantizes under `scheme`, to nearest or with the draw that rounds farthest from zero, and dequantizes to `Value`.
template <class Value, class Code, class... Noise>
group there_and_back(const group& x, const settings& given, fb::per_tensor scheme, fb::arithmetic scaling) {
  [[maybe_unused]] const std::array<std::uint16_t, group_size> zeros{};
  auto values = cast<Value>(x);
  const fb::status outcome = with_range<Code>(given, [&](auto... range) {
    return fb::reference::fake_quantize<Code>(values, values, scheme, scaling, range..., Noise(zeros)...);
  });
  EXPECT_TRUE(outcome.ok());
  return cast<double>(values);
}

/// The same by the reference's own choice.
template <class Value, class Code, class... Noise>
group dynamically(const group& x, const settings& given, fb::per_tensor scheme, fb::arithmetic scaling) {
  [[maybe_unused]] const std::array<std::uint16_t, group_size> zeros{};
  auto values = cast<Value>(x);
  std::array<Code, group_size> room{};
  const fb::view codes(room.data(), group_size);
  const fb::status outcome = with_range<Code>(given, [&](auto... range) {
    return fb::reference::quantize_dynamic(values, codes, scheme, given.recipe, given.least, scaling, range...,
                                           Noise(zeros)...);
  });
  EXPECT_TRUE(outcome.ok() && fb::reference::dequantize(codes, values, scheme).ok());
  return cast<double>(values);
}

using round_trip = group (*)(const group&, const settings&, fb::per_tensor, fb::arithmetic);

/// One value type with one code type.
struct subject {
  float_type value;
  const char* code_name;
  fb::qrange codes;
  double top_gap;  // past the largest float code; 0 for integers
  std::array<chooser, 4> choose;
  std::array<chooser, 4> choose_as_fp32;
  round_trip in_own_type;
  round_trip outwards;
  round_trip in_fp32;
  round_trip by_reference;
  round_trip stochastically;
};

template <class Value, class Code>
constexpr std::array<chooser, 4> choosers{choose<Value, Code, double>, choose<Value, Code, float>,
                                          choose<Value, Code, fb::bf16>, choose<Value, Code, fb::f16>};

template <class Value, class Code>
subject subject_of() {
  using limits = fb::limits<Code>;
  double top_gap = 0;
  if constexpr (fb::detail::format<Code>::is_float) top_gap = std::ldexp(limits::epsilon, std::ilogb(limits::max));
  return {describe<Value>(),
          fb::type_name<Code>(),
          {static_cast<std::int64_t>(limits::lowest), static_cast<std::int64_t>(limits::max)},
          top_gap,
          choosers<Value, Code>,
          choosers<float, Code>,
          there_and_back<Value, Code>,
          there_and_back<Value, Code, fb::noise>,
          there_and_back<float, Code>,
          dynamically<Value, Code>,
          dynamically<Value, Code, fb::noise>};
}

bool is_finite(const group& values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
}

double fraction(trial& t) { return std::ldexp(static_cast<double>(t.random() >> 11), -53); }

/// Each group has a value of about `size`, one of the other sign, something between, and a zero.
tensor values_near(trial& t, const float_type& type, double size) {
  tensor x{};
  for (std::size_t i = 0; i < x.size(); i += group_size) {
    const double largest =
        size * t.pick<double>({1, 1, 1 - fraction(t) / 100, 1 - fraction(t) / 2}) * (t.one_in(2) ? 1 : -1);
    x[i] = type.rounded(largest);
    x[i + 1] = type.rounded(-largest * t.pick<double>({1, 0, 1e-4, fraction(t)}));
    x[i + 2] = type.rounded(largest * fraction(t));
  }
  return x;
}

settings pick_settings(trial& t, const subject& types, fb::recipe recipe, double size) {
  settings given{recipe, types.codes, {t.one_in(5) ? std::min(size, 3e38) * t.pick({1e-3, 0.1, 0.4}) : 0}};
  if (types.top_gap == 0 && t.one_in(3)) {
    const std::int64_t span = 1 + t.below(std::min<std::int64_t>(types.codes.qmax - types.codes.qmin, 1100));
    given.range.qmin = std::max(types.codes.qmin, std::min(-span / 2, types.codes.qmax - span));
    given.range.qmax = given.range.qmin + span;
  }
  return given;
}

/// The group and the parameters that a check is about.
struct chosen_group {
  const subject& types;
  const float_type& stored;
  const settings& given;
  group x;
  fb::per_tensor scheme;
  fb::per_tensor as_fp32;
};

std::ostream& operator<<(std::ostream& out, const chosen_group& c) {
  return out << c.types.value.name << " to " << c.types.code_name << " in " << c.given.range.qmin << ".."
             << c.given.range.qmax << ", recipe " << static_cast<int>(c.given.recipe) << ", min_scale "
             << c.given.least.value << ": " << testing::PrintToString(c.x) << " gets " << c.stored.name << " "
             << c.scheme.scale << " and " << c.scheme.zero_point;
}

void check_group(const chosen_group& c) {
  const double scale = c.scheme.scale;
  const double least = c.stored.rounded(c.given.least.value);
  const bool is_huge = std::abs(c.x[0]) > 0x1p126;
  // Where the next code under the least scale may lie past the largest value, staying finite comes first.
  const bool yields = std::abs(c.x[0]) * (c.types.top_gap == 0 ? 1 : 1.5) + least > c.types.value.largest;
  ASSERT_GE(scale, std::max(0x1p-126, yields                            ? 0
                                      : is_huge && c.types.top_gap != 0 ? least * (1 - 0x1p-7)
                                                                        : least))
      << c;
  bool needs_moving = false;
  for (const fb::arithmetic scaling : {fb::arithmetic::reciprocal, fb::arithmetic::divide}) {
    const group back = c.types.in_own_type(c.x, c.given, c.scheme, scaling);
    ASSERT_TRUE(is_finite(back)) << c;
    ASSERT_EQ(back[3], 0) << c;
    ASSERT_TRUE(is_finite(c.types.by_reference(c.x, c.given, c.stored.blank(), scaling))) << c;
    const group farthest = c.types.outwards(c.x, c.given, c.scheme, scaling);
    ASSERT_TRUE(is_finite(farthest)) << c;
    ASSERT_EQ(farthest, c.types.stochastically(c.x, c.given, c.stored.blank(), scaling)) << c;
    needs_moving = needs_moving || !is_finite(c.types.outwards(c.x, c.given, c.as_fp32, scaling));
    if (c.given.recipe == fb::recipe::executorch) continue;
    const group exact = c.types.in_fp32(c.x, c.given, c.scheme, scaling);
    const double step = scale * (c.types.top_gap == 0 ? 1 : c.types.top_gap);
    // A 16-bit scale that is rounded down to keep one end finite falls some of its places short of the other.
    const bool may_fall_short = c.stored.rounded(1 + 0x1p-12) == 1 && std::abs(c.x[0]) > c.types.value.largest / 2;
    for (std::size_t i = 0; i < group_size; ++i) {
      ASSERT_LE(std::abs(exact[i] - c.x[i]), step + (may_fall_short ? 0x1p-6 : 0x1p-21) * std::abs(c.x[0])) << c;
    }
  }
  // Huge values may have moved the fp32 scale too, and differently.
  if (!is_huge) {
    ASSERT_EQ(scale != c.as_fp32.scale, needs_moving) << c;
  }
  if (c.x == group{} && c.given.recipe != fb::recipe::executorch) {
    ASSERT_EQ(scale, std::max({c.stored.smallest, 0x1p-126, least})) << c;
  }
}

void check_choice(trial& t, const subject& types, std::size_t scale_type, fb::recipe recipe, double size, fb::isa set) {
  const float_type& stored = scale_types[scale_type];
  const settings given = pick_settings(t, types, recipe, size);
  const tensor x = values_near(t, types.value, size);
  parameters own{};
  parameters plain{};
  const fb::status outcome = types.choose[scale_type](x, given, set, own);
  const double span = static_cast<double>(given.range.qmax - given.range.qmin);
  if (outcome.code == fb::errc::scale_overflow) {
    ASSERT_GT(std::max(2.1 * size / span, given.least.value), stored.largest);
    return;
  }
  ASSERT_OK(outcome);
  ASSERT_OK(types.choose_as_fp32[scale_type](x, given, set, plain));
  for (std::size_t g = 0; g < group_count && !testing::Test::HasFailure(); ++g) {
    chosen_group c{
        types, stored, given, {}, {own.scales[g], own.zero_points[g]}, {plain.scales[g], plain.zero_points[g]}};
    std::copy_n(&x[g * group_size], group_size, c.x.begin());
    check_group(c);
  }
}

void check_subject(const subject& types, std::int64_t seed, fb::isa set) {
  trial t(set, seed);
  const double largest = types.value.largest;
  for (const fb::recipe recipe : {fb::recipe::minmax, fb::recipe::symmetric, fb::recipe::executorch}) {
    if (types.top_gap != 0 && recipe != fb::recipe::symmetric) continue;
    for (std::size_t scale_type = 0; scale_type < std::size(scale_types); ++scale_type) {
      for (const double size : {largest, types.value.smallest * t.pick<double>({0, 1, 3, 1000, 0x1p24, 0x1p36})}) {
        check_choice(t, types, scale_type, recipe, size, set);
        if (testing::Test::HasFailure()) return;
      }
    }
  }
}

template <class Value, class... Codes>
void check_codes(fb::isa set) {
  std::int64_t seed = 100 * fb::detail::format<Value>::mantissa_bits;
  for (const subject& types : {subject_of<Value, Codes>()...}) check_subject(types, ++seed, set);
}

template <class Value>
void check_every_code(fb::isa set) {
  check_codes<Value, fb::int2x4, fb::uint2x4, fb::int4x2, fb::uint4x2, std::int8_t, std::uint8_t, std::int16_t,
              std::uint16_t, std::int32_t, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn, fb::e3m2fn,
              fb::e2m1x2>(set);
}

TEST_P(promises, hold_for_fp64) { check_every_code<double>(target()); }
TEST_P(promises, hold_for_fp32) { check_every_code<float>(target()); }
TEST_P(promises, hold_for_bf16) { check_every_code<fb::bf16>(target()); }
TEST_P(promises, hold_for_f16) { check_every_code<fb::f16>(target()); }

template <class Value>
void check_through_ranges(fb::isa set) {
  const std::vector<Value> x{fb::value_cast<Value>(-fb::limits<Value>::max), fb::value_cast<Value>(1.0F)};
  std::vector<fb::range> ranges(1);
  std::vector<float> scale(1), direct(1);
  std::vector<Value> back(2);
  ASSERT_OK(fb::measure_ranges(x, ranges, fb::by_token{}, set));
  ASSERT_OK(fb::choose_qparams<std::int8_t>(ranges, fb::per_token(scale), set));
  ASSERT_OK(fb::choose_qparams<std::int8_t>(x, fb::per_token(direct), set));
  ASSERT_OK(fb::reference::fake_quantize<std::int8_t>(x, back, fb::per_token(scale)));
  EXPECT_NEAR(fb::to_float(back[0]) / fb::to_float(x[0]), 1, 0.01);
  EXPECT_EQ(scale, direct);
  ASSERT_OK(fb::reference::choose_qparams<std::int8_t>(ranges, fb::per_token(scale)));
  EXPECT_EQ(scale, direct);
}

TEST_P(promises, ranges_need_not_name_their_type) {
  check_through_ranges<fb::f16>(target());
  check_through_ranges<fb::bf16>(target());
  std::vector<float> scale(1);
  const auto scale_for = [&](float absmax, auto... options) {
    EXPECT_TRUE(fb::choose_qparams<std::int8_t>(std::vector<fb::range>{{-absmax, 0}}, fb::per_token(scale), options...,
                                                target())
                    .ok());
    return scale[0];
  };
  EXPECT_EQ(scale_for(65503), 65503 / 127.5F);
  EXPECT_EQ(scale_for(65504, fb::measured_from<float>{}), 65504 / 127.5F);
}

TEST_P(promises, only_a_call_that_may_round_outwards_allows_for_it) {
  const std::vector<fb::f16> x{fb::value_cast<fb::f16>(-65120.0F)};
  std::vector<float> scale(1);
  std::vector<fb::int4x2> room(1);
  ASSERT_OK(fb::choose_qparams<fb::int4x2>(x, fb::per_token(scale), target()));
  EXPECT_EQ(scale[0], 65504.0F / 8);
  ASSERT_OK(fb::quantize_dynamic(x, fb::view(room.data(), 1), fb::per_token(scale), target()));
  EXPECT_EQ(scale[0], 65120 / 7.5F);
}

/// One value in each block: the type's largest, and then less and less.
template <class Value, class Code, class Scheme>
void check_blocks(const std::vector<Value>& x, const Scheme& scheme, fb::isa set) {
  SCOPED_TRACE(std::string(fb::type_name<Value>()) + " to " + fb::type_name<Code>());
  const fb::view column(x.data(), {x.size(), 1});
  std::vector<Code> room(x.size());
  const fb::view codes(room.data(), column.shape());
  const std::vector<std::uint16_t> zeros(x.size());
  std::vector<Value> back(x.size());
  const auto comes_back_near = [&] {
    ASSERT_OK(fb::reference::dequantize(codes, back, scheme));
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_NEAR(fb::value_cast<double>(back[i]) / fb::value_cast<double>(x[i]), 1, 0.5) << i;
    }
  };
  ASSERT_OK(fb::reference::choose_qparams<Code>(column, scheme));
  const patterns wanted = unpacked(scheme.scales.data(), x.size());
  ASSERT_OK(fb::choose_qparams<Code>(column, scheme, set));
  ASSERT_EQ(unpacked(scheme.scales.data(), x.size()), wanted);
  ASSERT_OK(fb::reference::quantize(column, codes, scheme));
  comes_back_near();
  ASSERT_OK(fb::reference::quantize_dynamic(column, codes, scheme, fb::noise(zeros)));
  comes_back_near();
}

template <class Value, class... MxCodes>
void check_block_formats(fb::isa set) {
  std::vector<Value> x;
  for (int i = 0; i < 70; ++i) x.push_back(fb::value_cast<Value>(describe<Value>().largest * (i / 128.0 - 1)));
  std::vector<fb::e8m0fnu> powers(x.size());
  for (const fb::mx_rule rule : {fb::mx_rule::floor, fb::mx_rule::ceil}) {
    (check_blocks<Value, MxCodes>(x, fb::mx(powers, -1, rule), set), ...);
  }
  std::vector<fb::e4m3fn> scales(x.size());
  float tensor_scale = 0;
  ASSERT_OK(fb::reference::nvfp4_tensor_scale(x, tensor_scale));
  for (const float shared_with_larger : {1.0F, 1.03F, 1.5F, 4.1F, 77.0F}) {
    check_blocks<Value, fb::e2m1x2>(x, fb::nvfp4(scales, -1, tensor_scale * shared_with_larger), set);
  }
}

template <class... Values>
void check_every_block_format(fb::isa set) {
  (check_block_formats<Values, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn, fb::e3m2fn, fb::e2m1x2>(
       set),
   ...);
}

TEST_P(promises, block_formats_come_back_finite) {
  check_every_block_format<double, float, fb::bf16, fb::f16>(target());
}

}  // namespace
}  // namespace promises_test
