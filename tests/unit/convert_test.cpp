// Conversion to nearest.
#include <cmath>

#include "conversions.hpp"

namespace convert_test {
namespace {

SUITE_ON_EACH_TARGET(convert);

TEST_P(convert, from_fp32_agrees) {
  narrow_floats::for_each([](auto out) { compare_nearest<float, decltype(out)>(target()); });
  compare_nearest<float, float>(target());
  compare_nearest<float, double>(target());
}

TEST_P(convert, from_fp64_agrees) {
  narrow_floats::for_each([](auto out) { compare_nearest<double, decltype(out)>(target()); });
  compare_nearest<double, float>(target());
  compare_nearest<double, double>(target());
}

TEST_P(convert, between_narrow_types_agrees) {
  compare_nearest<fb::bf16, fb::f16>(target());
  compare_nearest<fb::f16, fb::bf16>(target());
  compare_nearest<fb::bf16, double>(target());
  compare_nearest<fb::e4m3fn, fb::f16>(target());
  compare_nearest<fb::e2m1x2, fb::e5m2fnuz>(target());
}

TEST_P(convert, overflow_options_agree) {
  narrow_floats::for_each([](auto out) { compare_checked<float, decltype(out)>(target()); });
  compare_checked<double, float>(target());
  compare_checked<double, fb::bf16>(target());
}

TEST_P(convert, every_pattern_decodes_as_the_reference) {
  narrow_floats::for_each([](auto in) {
    expect_as_reference<float>(packed<decltype(in)>(all_patterns<decltype(in)>()), target());
    compare_nearest<decltype(in), float>(target());
  });
}

/// Each finite value of `T` and the tie above it, with their neighbours in `Wide` and both signs.
template <class T, class Wide>
std::vector<Wide> ties_and_boundaries() {
  std::vector<Wide> values;
  const auto value_of = [](std::uint64_t code) { return fb::value_cast<double>(from_bits<T>(code)); };
  for (std::uint64_t code = 0;; ++code) {
    const bool is_last = value_of(code) == fb::limits<T>::max;
    const double gap = is_last ? std::exp2(std::floor(std::log2(value_of(code)))) * fb::limits<T>::epsilon
                               : value_of(code + 1) - value_of(code);
    const auto tie = static_cast<Wide>(value_of(code) + gap / 2);
    const Wide sign = code % 4 < 2 ? 1 : -1;
    for (const Wide x :
         {static_cast<Wide>(value_of(code)), tie, std::nextafter(tie, Wide{0}), std::nextafter(tie, Wide{INFINITY})}) {
      values.push_back(sign * x);
      if (fb::limits<T>::bits < 16 || is_last) values.push_back(-sign * x);
    }
    if (is_last) return values;
  }
}

TEST_P(convert, every_tie_and_boundary_rounds_as_the_reference) {
  narrow_floats::for_each([](auto out) {
    using type = decltype(out);
    const auto singles = ties_and_boundaries<type, float>();
    expect_as_reference<type>(singles, target());
    expect_as_reference<type>(singles, target(), fb::overflow::saturate);
    expect_as_reference<type>(ties_and_boundaries<type, double>(), target());
  });
}

template <class In, class Out>
void compare_in_place(fb::isa set) {
  for (const std::int64_t length : {0, 1, 2, 63, 64, 65, 129, 200, 1031, 5003}) {
    trial t(set, length);
    const auto both = t.in_place<In, Out>(length, floats_for<In>(t));
    ASSERT_AGREES(t, convert, both.first, both.second);
  }
}

TEST_P(convert, works_in_place) {
  compare_in_place<float, fb::bf16>(target());
  compare_in_place<double, fb::e2m1x2>(target());
  compare_in_place<fb::f16, fb::bf16>(target());
  compare_in_place<fb::bf16, double>(target());
  compare_in_place<fb::e2m1x2, float>(target());
}

TEST_P(convert, takes_any_layout) {
  for (std::int64_t seed = 0; seed < 150; ++seed) {
    trial t(target(), seed, true);
    const fb::dims shape = t.shape(0, seed % 10 == 0 ? 40000 : 3000);
    const auto in = t.input<float>(shape, content::bits);
    const auto out = t.output<fb::bf16>(t.one_in(5) ? fb::dims(shape.product()) : shape);
    ASSERT_AGREES(t, convert, in, out);
  }
}

}  // namespace
}  // namespace convert_test
