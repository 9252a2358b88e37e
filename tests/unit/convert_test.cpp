// Conversion to nearest.
#include <cmath>

#include "conversions.hpp"

namespace convert_test {
namespace {

SUITE_ON_EACH_PATH(convert);

TEST_P(convert, from_fp32_agrees) {
  narrow_floats::for_each([](auto out) { compare_nearest<float, decltype(out)>(path()); });
  compare_nearest<float, float>(path());
  compare_nearest<float, double>(path());
}

TEST_P(convert, from_fp64_agrees) {
  narrow_floats::for_each([](auto out) { compare_nearest<double, decltype(out)>(path()); });
  compare_nearest<double, float>(path());
  compare_nearest<double, double>(path());
}

TEST_P(convert, between_narrow_types_agrees) {
  compare_nearest<fb::bf16, fb::f16>(path());
  compare_nearest<fb::f16, fb::bf16>(path());
  compare_nearest<fb::bf16, double>(path());
  compare_nearest<fb::e4m3fn, fb::f16>(path());
  compare_nearest<fb::e2m1x2, fb::e5m2fnuz>(path());
}

TEST_P(convert, overflow_options_agree) {
  narrow_floats::for_each([](auto out) { compare_checked<float, decltype(out)>(path()); });
  compare_checked<double, float>(path());
  compare_checked<double, fb::bf16>(path());
}

TEST_P(convert, every_pattern_decodes_as_the_reference) {
  narrow_floats::for_each([](auto in) {
    expect_as_reference<float>(packed<decltype(in)>(all_patterns<decltype(in)>()), path());
    compare_nearest<decltype(in), float>(path());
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
    expect_as_reference<type>(singles, path());
    expect_as_reference<type>(singles, path(), fb::overflow::saturate);
    expect_as_reference<type>(ties_and_boundaries<type, double>(), path());
  });
}

template <class In, class Out>
void compare_in_place(fb::isa set) {
  for (const std::int64_t length : {0, 1, 2, 63, 64, 65, 129, 200, 1031, 5003}) {
    scene s(set, length);
    const auto both = s.in_place<In, Out>(length, floats_for<In>(s));
    ASSERT_AGREES(s, convert, both.first, both.second);
  }
}

TEST_P(convert, works_in_place) {
  compare_in_place<float, fb::bf16>(path());
  compare_in_place<double, fb::e2m1x2>(path());
  compare_in_place<fb::f16, fb::bf16>(path());
  compare_in_place<fb::bf16, double>(path());
  compare_in_place<fb::e2m1x2, float>(path());
}

TEST_P(convert, takes_any_layout) {
  for (std::int64_t seed = 0; seed < 150; ++seed) {
    scene s(path(), seed, true);
    const fb::dims shape = s.shape(0, seed % 10 == 0 ? 40000 : 3000);
    const auto in = s.input<float>(shape, content::bits);
    const auto out = s.output<fb::bf16>(s.one_in(5) ? fb::dims(shape.product()) : shape);
    ASSERT_AGREES(s, convert, in, out);
  }
}

}  // namespace
}  // namespace convert_test
