#include <cmath>
#include <fewbits/fewbits.hpp>

#include "groupings.hpp"

namespace fuzz {
namespace {

template <class Value, class Code>
fb::status quantize(trial& t) {
  const auto tensors = t.input_and_output<Value, Code>();
  const fb::qrange range = pick_range<Code>(t);
  const auto scaling = t.option<fb::arithmetic>(2);
  const auto on_non_finite = t.option<fb::non_finite>(3);
  return with_any_scheme<const float, const std::int32_t>(t, [&](const auto& scheme) {
    return FUZZ_CALL(t, quantize, tensors.first, tensors.second, scheme, range, scaling, on_non_finite);
  });
}

fb::status quantize_stochastically(trial& t) {
  const auto tensors = t.input_and_output<float, std::int8_t>();
  const fb::stochastic stream = t.stream();
  const fb::within box = t.box();
  return with_any_scheme<const float, const std::int32_t>(t, [&](const auto& scheme) {
    return FUZZ_CALL(t, quantize, tensors.first, tensors.second, scheme, stream, box);
  });
}

template <class Code, class Value, class... Accumulate>
fb::status dequantize(trial& t) {
  const auto tensors = t.input_and_output<Code, Value>();
  return with_any_scheme<const fb::bf16, const std::int64_t>(t, [&](const auto& scheme) {
    return FUZZ_CALL(t, dequantize, tensors.first, tensors.second, scheme, Accumulate{}...);
  });
}

template <class Value, class Code, class Scale>
fb::status quantize_dynamic(trial& t) {
  const auto tensors = t.input_and_output<Value, Code>();
  const fb::qrange range = pick_range<Code>(t);
  const auto rule = t.option<fb::recipe>(3);
  const auto on_non_finite = t.option<fb::non_finite>(3);
  const fb::min_scale least{t.pick(2) == 0 ? 0 : std::ldexp(1.3, t.around_zero(127))};
  return with_any_scheme<Scale, std::int32_t>(t, [&](auto& scheme) {
    return FUZZ_CALL(t, quantize_dynamic, tensors.first, tensors.second, scheme, range, rule, on_non_finite, least);
  });
}

template <class Value, class Code>
fb::status fake_quantize(trial& t) {
  const auto tensors = t.input_and_output<Value, Value>();
  return with_any_scheme<const double, void>(
      t, [&](const auto& scheme) { return FUZZ_CALL(t, fake_quantize<Code>, tensors.first, tensors.second, scheme); });
}

template <class Value, class Code, class Scale, class ZeroPoint>
fb::status choose_qparams(trial& t) {
  const auto in = t.tensor<const Value>();
  const auto rule = t.option<fb::recipe>(3);
  const auto on_non_finite = t.option<fb::non_finite>(3);
  return with_any_scheme<Scale, ZeroPoint>(
      t, [&](auto& scheme) { return FUZZ_CALL(t, choose_qparams<Code>, in, scheme, rule, on_non_finite); });
}

template <class Value>
fb::status measure_ranges(trial& t) {
  const auto in = t.tensor<const Value>();
  const auto on_non_finite = t.option<fb::non_finite>(3);
  return with_any_grouping(t, [&](auto by, std::int64_t count) {
    const auto ranges = t.array<fb::range>(count);
    return FUZZ_CALL(t, measure_ranges, in, ranges, by, on_non_finite);
  });
}

template <class Value, class Code>
fb::status measure_round_trip(trial& t) {
  const auto in = t.tensor<const Value>();
  return with_any_scheme<const float, const std::int32_t>(t, [&](const auto& scheme) {
    fb::error_report report{};
    const fb::status result = FUZZ_CALL(t, measure_error<Code>, in, report, scheme);
    if (result.ok()) t.keep(report);
    return result;
  });
}

fb::status requantize(trial& t) {
  const auto tensors = t.input_and_output<std::int8_t, std::int8_t>();
  const fb::per_tensor from{0.013 * t.around_zero(127), t.around_zero(127)};
  return with_any_scheme<const float, const std::int32_t>(
      t, [&](const auto& to) { return FUZZ_CALL(t, requantize, tensors.first, tensors.second, from, to); });
}

fb::status measure_error(trial& t) {
  const auto exact = t.tensor<const float>();
  const auto approximate = t.tensor<const fb::bf16>();
  fb::error_report report{};
  const fb::status result = FUZZ_CALL(t, measure_error, exact, approximate, report);
  if (result.ok()) t.keep(report);
  return result;
}

template <class Value, class Code>
fb::status mx(trial& t) {
  const auto [in, out] = t.input_and_output<Value, Code>();
  const std::int64_t axis = pick_axis(t);
  const auto scales = t.array<fb::e8m0fnu>(count_of(in_blocks(t.shape, axis, 32)));
  const auto scheme = fb::mx(scales, axis, t.option<fb::mx_rule>(2));
  const auto on_non_finite = t.option<fb::non_finite>(3);
  return FUZZ_CALL(t, quantize_dynamic, in, out, scheme, on_non_finite);
}

template <class Code, class Value>
fb::status dequantize_mx(trial& t) {
  const auto [in, out] = t.input_and_output<Code, Value>();
  const std::int64_t axis = pick_axis(t);
  const auto scales = t.array<const fb::e8m0fnu>(count_of(in_blocks(t.shape, axis, 32)));
  return FUZZ_CALL(t, dequantize, in, out, fb::mx(scales, axis));
}

fb::status nvfp4(trial& t) {
  const auto [in, out] = t.input_and_output<float, fb::e2m1x2>();
  const std::int64_t axis = pick_axis(t);
  const auto scales = t.array<fb::e4m3fn>(count_of(in_blocks(t.shape, axis, 16)));
  const float tensor_scale = std::ldexp(0.7f, t.around_zero(127));
  const auto on_non_finite = t.option<fb::non_finite>(3);
  const auto scheme = fb::nvfp4(scales, axis, tensor_scale, t.option<fb::nvfp4_rule>(2));
  return FUZZ_CALL(t, quantize_dynamic, in, out, scheme, on_non_finite);
}

}  // namespace

std::vector<scenario> quantization_scenarios() {
  return {quantize<float, std::int8_t>,
          quantize<fb::bf16, fb::int4x2>,
          quantize_stochastically,
          dequantize<std::int8_t, float, fb::accumulate_t>,
          dequantize<fb::int2x4, fb::f16>,
          quantize_dynamic<float, std::int8_t, double>,
          quantize_dynamic<fb::bf16, fb::int4x2, fb::f16>,
          requantize,
          measure_error,
          mx<float, fb::e4m3fn>,
          nvfp4,
          dequantize_mx<fb::e2m1x2, float>,
          fake_quantize<float, fb::e5m2>,
          choose_qparams<double, fb::uint4x2, fb::bf16, fb::uint4x2>,
          measure_ranges<fb::f16>,
          measure_round_trip<float, std::int8_t>,
          quantize_dynamic<fb::f16, std::int8_t, fb::bf16>,
          mx<fb::f16, fb::e2m1x2>};
}

}  // namespace fuzz
