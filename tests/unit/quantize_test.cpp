#include <cmath>
#include <fewbits/quantize.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace quantize_test {
namespace {

SUITE_ON_EACH_TARGET(quantize);

/// `more(t, shape)` makes a tuple of options.
template <class In, class Code, class Scale = float, class ZeroPoint = std::int32_t, class More>
void compare(fb::isa set, int shapes, More more) {
  SCOPED_TRACE(std::string(fb::type_name<In>()) + " to " + fb::type_name<Code>());
  for_lengths_and_shapes(set, shapes, [&](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, t.one_in(2) ? content::values : content::specials);
    const auto out = t.output<Code>(shape);
    const auto options = more(t, shape);
    with_any_scheme<Code, Scale, ZeroPoint>(t, shape, [&](const auto& scheme) {
      std::apply([&](const auto&... items) { ASSERT_AGREES(t, quantize, in, out, scheme, items...); }, options);
    });
  });
}

std::tuple<> no_options(trial& /*s*/, const fb::dims& /*shape*/) { return {}; }

auto either_arithmetic(trial& t, const fb::dims& /*shape*/) { return std::tuple{pick_arithmetic(t)}; }

template <class Code>
auto checked(trial& t, const fb::dims& /*shape*/) {
  return std::tuple{pick_arithmetic(t), pick_qrange<Code>(t), t.pick({fb::non_finite::allow, fb::non_finite::error})};
}

auto random_box(trial& t, const fb::dims& shape) { return std::tuple{t.pick_stochastic(), t.box(shape)}; }

TEST_P(quantize, int8_agrees_under_every_scheme_and_layout) { compare<float, std::int8_t>(target(), 300, no_options); }

TEST_P(quantize, other_integers_agree) {
  compare<fb::bf16, std::uint8_t, fb::bf16, std::uint8_t>(target(), 20, checked<std::uint8_t>);
  compare<double, std::int16_t, double, std::int64_t>(target(), 20, either_arithmetic);
  compare<fb::f16, std::uint16_t, fb::f16, std::uint64_t>(target(), 20, no_options);
  compare<float, std::int32_t>(target(), 20, checked<std::int32_t>);
}

TEST_P(quantize, packed_integers_agree) {
  compare<float, fb::int4x2, float, fb::int4x2>(target(), 60, no_options);
  compare<float, fb::uint2x4, float, fb::uint2x4>(target(), 40, no_options);
}

TEST_P(quantize, float_codes_agree) {
  compare<float, fb::e4m3fn>(target(), 20, either_arithmetic);
  compare<fb::bf16, fb::e2m1x2>(target(), 20, no_options);
}

TEST_P(quantize, stochastic_agrees) {
  compare<float, std::int8_t>(target(), 40, random_box);
  compare<float, fb::e5m2fnuz>(target(), 10, random_box);
}

// These are the shapes whose qparams outgrow the qparam cache, or whose groups outgrow its fixed point.
// Under 2^15 the kernels round in fixed point, and from there as floats.
TEST_P(quantize, stochastic_agrees_at_the_end_of_fixed_point) {
  for (const float edge : {0.0F, 1.0F, 128.0F, 32768.0F, 65535.0F}) {
    for (const float direction : {-1.0F, 1.0F}) {
      trial t(target(), 1);
      const auto x = t.output<float>(256);
      const auto draws = t.output<std::uint16_t>(256);
      float value = edge;
      for (int i = 0; i < 256; ++i) {
        x.data()[i] = value =
            std::nextafter(std::abs(value), direction * INFINITY) * (edge < 32768 && i % 2 == 0 ? -1.0F : 1.0F);
        draws.data()[i] = t.pick<std::uint16_t>({0, 1, 255, 256, 65279, 65280, 65535});
      }
      const auto codes = t.output<std::uint16_t>(256);
      ASSERT_AGREES(t, quantize, x, codes, fb::per_tensor{1.0, edge < 32768 ? 300 : 0}, fb::noise(draws));
    }
  }
}

TEST_P(quantize, long_rows_and_long_groups_agree) {
  for (const fb::dims& shape : {fb::dims{40, 2500}, fb::dims{3, 9001}, fb::dims{9001, 3}, fb::dims{1200, 49}}) {
    for (const std::int64_t axis : {0, 1}) {
      trial t(target(), axis);
      const auto in = t.input<float>(shape, content::values);
      const auto out = t.output<std::int8_t>(shape);
      const auto scales = t.input<float>(shape[axis], content::scales);
      const auto zero_points = t.input<std::int32_t>(shape[axis], {-100, 100});
      ASSERT_AGREES(t, quantize, in, out, fb::per_channel(scales, zero_points, axis));
    }
  }
}

TEST_P(quantize, works_in_place_and_without_zero_points) {
  for (const std::int64_t rows : {1, 3, 100}) {
    trial t(target(), rows);
    const auto both = t.in_place<float, std::int8_t>({rows, 67}, content::specials);
    const auto scales = t.input<float>(67, content::scales);
    ASSERT_AGREES(t, quantize, both.first, both.second, fb::per_channel(scales, -1));
  }
}

}  // namespace
}  // namespace quantize_test
