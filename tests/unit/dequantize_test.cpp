#include <fewbits/quantize.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace dequantize_test {
namespace {

SUITE_ON_EACH_TARGET(dequantize);

template <class Code, class Out, class Scale = float, class ZeroPoint = std::int32_t, class... Options>
void compare(fb::isa set, int shapes, Options... options) {
  SCOPED_TRACE(std::string(fb::type_name<Code>()) + " to " + fb::type_name<Out>());
  for_lengths_and_shapes(set, shapes, [&](trial& t, const fb::dims& shape) {
    const auto in = t.input<Code>(shape, content::bits);
    const auto out = t.output<Out>(shape, sizeof...(options) == 0 ? content::bits : content::specials);
    with_any_scheme<Code, Scale, ZeroPoint>(
        t, shape, [&](const auto& scheme) { ASSERT_AGREES(t, dequantize, in, out, scheme, options...); });
  });
}

TEST_P(dequantize, integers_agree) {
  compare<std::int8_t, float>(target(), 100);
  compare<std::uint8_t, fb::bf16, fb::bf16, std::int16_t>(target(), 20);
  compare<std::int16_t, fb::f16, fb::f16, std::int8_t>(target(), 20);
  compare<std::int32_t, double, double, std::uint32_t>(target(), 20);
}

TEST_P(dequantize, packed_integers_agree) {
  compare<fb::uint4x2, float, float, fb::uint4x2>(target(), 40);
  compare<fb::int2x4, float, float, fb::int2x4>(target(), 40);
}

TEST_P(dequantize, float_codes_agree) {
  compare<fb::e5m2, fb::bf16>(target(), 20);
  compare<fb::e2m1x2, float>(target(), 20);
}

TEST_P(dequantize, accumulating_agrees) {
  compare<std::int8_t, float>(target(), 20, fb::accumulate);
  compare<std::uint16_t, fb::bf16>(target(), 10, fb::accumulate);
  compare<fb::e4m3fn, double>(target(), 10, fb::accumulate);
}

TEST_P(dequantize, works_in_place_with_any_finite_scales) {
  for (const std::int64_t rows : {1, 2, 3, 5, 9, 100}) {
    trial t(target(), rows);
    const auto both = t.in_place<std::int8_t, float>({rows, 67}, content::bits);
    const auto scales = t.input<float>(rows, content::extreme);
    ASSERT_AGREES(t, dequantize, both.first, both.second, fb::per_token(scales));
  }
}

}  // namespace
}  // namespace dequantize_test
