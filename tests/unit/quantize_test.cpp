#include <fewbits/quantize.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace quantize_test {
namespace {

SUITE_ON_EACH_PATH(quantize);

/// `more(scene, shape)` makes a tuple of options.
template <class In, class Code, class Scale = float, class ZeroPoint = std::int32_t, class More>
void compare(fb::isa set, int shapes, More more) {
  SCOPED_TRACE(std::string(fb::type_name<In>()) + " to " + fb::type_name<Code>());
  for_lengths_and_shapes(set, shapes, [&](scene& s, const fb::dims& shape) {
    const auto in = s.input<In>(shape, s.one_in(2) ? content::values : content::hostile);
    const auto out = s.output<Code>(shape);
    const auto options = more(s, shape);
    with_any_scheme<Code, Scale, ZeroPoint>(s, shape, [&](const auto& scheme) {
      std::apply([&](const auto&... items) { ASSERT_AGREES(s, quantize, in, out, scheme, items...); }, options);
    });
  });
}

std::tuple<> no_options(scene& /*s*/, const fb::dims& /*shape*/) { return {}; }

auto either_arithmetic(scene& s, const fb::dims& /*shape*/) { return std::tuple{pick_arithmetic(s)}; }

template <class Code>
auto checked(scene& s, const fb::dims& /*shape*/) {
  return std::tuple{pick_arithmetic(s), pick_qrange<Code>(s), s.pick({fb::non_finite::allow, fb::non_finite::error})};
}

auto random_box(scene& s, const fb::dims& shape) { return std::tuple{s.dice(), s.box(shape)}; }

TEST_P(quantize, int8_agrees_under_every_scheme_and_layout) { compare<float, std::int8_t>(path(), 300, no_options); }

TEST_P(quantize, other_integers_agree) {
  compare<fb::bf16, std::uint8_t, fb::bf16, std::uint8_t>(path(), 20, checked<std::uint8_t>);
  compare<double, std::int16_t, double, std::int64_t>(path(), 20, either_arithmetic);
  compare<fb::f16, std::uint16_t, fb::f16, std::uint64_t>(path(), 20, no_options);
  compare<float, std::int32_t>(path(), 20, checked<std::int32_t>);
}

TEST_P(quantize, packed_integers_agree) {
  compare<float, fb::int4x2, float, fb::int4x2>(path(), 60, no_options);
  compare<float, fb::uint2x4, float, fb::uint2x4>(path(), 40, no_options);
}

TEST_P(quantize, float_codes_agree) {
  compare<float, fb::e4m3fn>(path(), 20, either_arithmetic);
  compare<fb::bf16, fb::e2m1x2>(path(), 20, no_options);
}

TEST_P(quantize, stochastic_agrees) {
  compare<float, std::int8_t>(path(), 40, random_box);
  compare<float, fb::e5m2fnuz>(path(), 10, random_box);
}

// These are the shapes whose parameters outgrow the table, or whose groups outgrow its fixed point.
TEST_P(quantize, long_rows_and_long_groups_agree) {
  for (const fb::dims& shape : {fb::dims{40, 2500}, fb::dims{3, 9001}, fb::dims{9001, 3}, fb::dims{1200, 49}}) {
    for (const std::int64_t axis : {0, 1}) {
      scene s(path(), axis);
      const auto in = s.input<float>(shape, content::values);
      const auto out = s.output<std::int8_t>(shape);
      const auto scales = s.input<float>(shape[axis], content::scales);
      const auto zero_points = s.input<std::int32_t>(shape[axis], {-100, 100});
      ASSERT_AGREES(s, quantize, in, out, fb::per_channel(scales, zero_points, axis));
    }
  }
}

TEST_P(quantize, works_in_place_and_without_zero_points) {
  for (const std::int64_t rows : {1, 3, 100}) {
    scene s(path(), rows);
    const auto both = s.in_place<float, std::int8_t>({rows, 67}, content::hostile);
    const auto scales = s.input<float>(67, content::scales);
    ASSERT_AGREES(s, quantize, both.first, both.second, fb::per_channel(scales, -1));
  }
}

}  // namespace
}  // namespace quantize_test
