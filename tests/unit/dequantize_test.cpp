#include <fewbits/quantize.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/groupings.hpp"

namespace dequantize_test {
namespace {

SUITE_ON_EACH_PATH(dequantize);

template <class Code, class Out, class Scale = float, class ZeroPoint = std::int32_t, class... Options>
void compare(fb::isa set, int shapes, Options... options) {
  SCOPED_TRACE(std::string(fb::type_name<Code>()) + " to " + fb::type_name<Out>());
  for_lengths_and_shapes(set, shapes, [&](scene& s, const fb::dims& shape) {
    const auto in = s.input<Code>(shape, content::bits);
    const auto out = s.output<Out>(shape, sizeof...(options) == 0 ? content::bits : content::hostile);
    with_any_scheme<Code, Scale, ZeroPoint>(
        s, shape, [&](const auto& scheme) { ASSERT_AGREES(s, dequantize, in, out, scheme, options...); });
  });
}

TEST_P(dequantize, integers_agree) {
  compare<std::int8_t, float>(path(), 100);
  compare<std::uint8_t, fb::bf16, fb::bf16, std::int16_t>(path(), 20);
  compare<std::int16_t, fb::f16, fb::f16, std::int8_t>(path(), 20);
  compare<std::int32_t, double, double, std::uint32_t>(path(), 20);
}

TEST_P(dequantize, packed_integers_agree) {
  compare<fb::uint4x2, float, float, fb::uint4x2>(path(), 40);
  compare<fb::int2x4, float, float, fb::int2x4>(path(), 40);
}

TEST_P(dequantize, float_codes_agree) {
  compare<fb::e5m2, fb::bf16>(path(), 20);
  compare<fb::e2m1x2, float>(path(), 20);
}

TEST_P(dequantize, accumulating_agrees) {
  compare<std::int8_t, float>(path(), 20, fb::accumulate);
  compare<std::uint16_t, fb::bf16>(path(), 10, fb::accumulate);
  compare<fb::e4m3fn, double>(path(), 10, fb::accumulate);
}

TEST_P(dequantize, works_in_place_with_any_finite_scales) {
  for (const std::int64_t rows : {1, 2, 3, 5, 9, 100}) {
    scene s(path(), rows);
    const auto both = s.in_place<std::int8_t, float>({rows, 67}, content::bits);
    const auto scales = s.input<float>(rows, content::extreme);
    ASSERT_AGREES(s, dequantize, both.first, both.second, fb::per_token(scales));
  }
}

}  // namespace
}  // namespace dequantize_test
