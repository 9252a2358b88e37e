// What would not compile in a typed call, and options that are chosen at run time.
#include <fewbits/detail/plan/any/types.hpp>
#include <fewbits/runtime.hpp>
#include <vector>

#include "support/targets.hpp"

namespace refusals_test {
namespace {

using fb::dtype;
namespace rt = fb::runtime;

/// Hands out tensors of zeros that lie apart.
class refusals : public testing::Test {
 protected:
  fb::any_view of(dtype type, std::int64_t size = 64) { return {type, memory_.emplace_back(8 * 256).data(), size}; }

  fb::any_view constant(dtype type, std::int64_t size = 64) {
    return {type, static_cast<const void*>(memory_.emplace_back(8 * 256).data()), size};
  }

  fb::any_scheme whole(dtype scales, dtype zero_points) { return {fb::by_tensor{}, of(scales, 1), of(zero_points, 1)}; }

  const fb::per_tensor unit{1.0};

 private:
  std::vector<std::vector<unsigned char>> memory_;
};

#define EXPECT_SAYS(call, text) EXPECT_STREQ(fb::message(call), text)

TEST_F(refusals, name_the_operand_and_its_type) {
  const fb::status refused = rt::convert(of(dtype::int64), of(dtype::bf16));
  EXPECT_EQ(refused.code, fb::errc::unsupported_type);
  EXPECT_FALSE(fb::has_position(refused));
  EXPECT_SAYS(refused, "the input cannot be int64 here");
  EXPECT_SAYS(rt::convert(of(dtype::fp32), {}), "the output cannot be unknown here");
  EXPECT_SAYS(rt::convert(of(dtype::fp32), of(static_cast<dtype>(200))), "the output cannot be unknown here");
  EXPECT_SAYS(rt::narrow(of(dtype::int64), of(dtype::uint32)), "the output cannot be uint32 here");
  EXPECT_SAYS(rt::narrow(of(dtype::range), of(dtype::uint32)), "the input cannot be range here");
  EXPECT_SAYS(rt::quantize(of(dtype::fp32), of(dtype::uint32), unit), "the output cannot be uint32 here");
  EXPECT_SAYS(rt::dequantize(of(dtype::int8), of(dtype::fp32), whole(dtype::int8, dtype::int8)),
              "the scales cannot be int8 here");
  EXPECT_SAYS(rt::dequantize(of(dtype::int8), of(dtype::fp32), whole(dtype::fp32, dtype::e4m3fnuz)),
              "the zero points cannot be e4m3fnuz here");
  EXPECT_SAYS(rt::dequantize(of(dtype::int8), of(dtype::fp32), whole(dtype::fp32, dtype::unknown)),
              "the zero points cannot be unknown here");
  EXPECT_SAYS(rt::dequantize(of(dtype::int8), of(dtype::fp32),
                             {fb::by_tensor{}, of(dtype::fp32, 1), fb::offsets(of(dtype::f16, 1))}),
              "the zero points cannot be f16 here");
  EXPECT_SAYS(rt::choose_qparams(dtype::int4, of(dtype::fp32), fb::mx(of(dtype::e8m0fnu, 2))),
              "the codes cannot be int4 here");
  EXPECT_SAYS(rt::choose_qparams(dtype::e2m1, of(dtype::fp32), fb::nvfp4(of(dtype::e8m0fnu, 4))),
              "the scales cannot be e8m0fnu here");
  EXPECT_SAYS(rt::encode(of(dtype::fp64), of(dtype::q8_0, 2)), "the input cannot be fp64 here");
  const auto compensated = [&](dtype factor, dtype order, const fb::any_view& workspace, auto... options) {
    return rt::quantize_compensated(of(dtype::fp32), of(dtype::int8), unit, of(factor), of(order), workspace,
                                    options...);
  };
  EXPECT_SAYS(compensated(dtype::f16, dtype::int32, of(dtype::uint8)), "the factor cannot be f16 here");
  EXPECT_SAYS(compensated(dtype::fp32, dtype::int64, of(dtype::uint8)), "the order cannot be int64 here");
  EXPECT_SAYS(compensated(dtype::fp32, dtype::int32, of(dtype::int8)), "the workspace cannot be int8 here");
  EXPECT_EQ(compensated(dtype::fp32, dtype::int32, constant(dtype::uint8)).code, fb::errc::read_only);
  EXPECT_SAYS(compensated(dtype::fp32, dtype::int32, of(dtype::uint8), fb::accumulate),
              "this call cannot use accumulate");
  EXPECT_SAYS(rt::convert(of(dtype::iq4_xs, 1), of(dtype::fp32)), "the input cannot be iq4_xs here");
  EXPECT_SAYS(rt::adam_step(of(dtype::fp32), of(dtype::fp32), of(dtype::fp32), of(dtype::e5m2), fb::adam{}),
              "the moments cannot be e5m2 here");
  EXPECT_SAYS(fb::errc::unsupported_type, "the element type is unsupported here");
}

TEST_F(refusals, choosing_for_nvfp4_needs_a_tensor_scale) {
  const auto choose = [&](const auto&... tensor_scale) {
    return rt::choose_qparams(dtype::e2m1, of(dtype::fp32), fb::nvfp4(of(dtype::e4m3fn, 4), 0, tensor_scale...));
  };
  EXPECT_TRUE(gives(choose(), fb::errc::missing_tensor_scale));
  EXPECT_TRUE(gives(choose(constant(dtype::fp32, 1)), fb::errc::read_only));
  EXPECT_TRUE(gives(choose(of(dtype::fp32, 2)), fb::errc::scale_count));
  EXPECT_SAYS(choose(of(dtype::fp64, 1)), "the scales cannot be fp64 here");
  ASSERT_OK(choose(1.0F));
  ASSERT_OK(rt::dequantize(of(dtype::e2m1), of(dtype::fp32), fb::nvfp4(of(dtype::e4m3fn, 4))));
}

TEST_F(refusals, name_the_option) {
  const fb::stochastic rng{1};
  const std::vector<std::uint16_t> draws(64);
  EXPECT_EQ(rt::convert(of(dtype::bf16), of(dtype::fp32), rng).code, fb::errc::unusable_option);
  EXPECT_SAYS(rt::convert(of(dtype::bf16), of(dtype::fp32), rng), "this call cannot use stochastic");
  EXPECT_SAYS(rt::convert(of(dtype::fp32), of(dtype::bf16), rng, fb::noise(draws)), "this call cannot use noise");
  EXPECT_SAYS(rt::convert(of(dtype::fp32), of(dtype::bf16), fb::generator::ars7), "this call needs stochastic");
  EXPECT_SAYS(rt::quantize(of(dtype::fp32), of(dtype::e5m2), unit, fb::qrange{0, 1}), "this call cannot use qrange");
  EXPECT_SAYS(rt::quantize(of(dtype::fp32), of(dtype::uint4), {fb::by_tensor{}, of(dtype::fp32, 1), fb::nf4}, rng),
              "this call cannot use stochastic");
  EXPECT_SAYS(rt::choose_qparams(dtype::e5m2, of(dtype::fp32), fb::mx(of(dtype::e8m0fnu, 2)), fb::min_scale{1}),
              "this call cannot use min_scale");
  EXPECT_SAYS(rt::add_scaled(of(dtype::fp32), of(dtype::bf16), 1, rng), "this call needs step");
  EXPECT_SAYS(rt::adam_step(of(dtype::fp32), of(dtype::fp32), of(dtype::fp32), of(dtype::fp32), fb::adam{}),
              "this call needs step");
}

TEST_F(refusals, keep_what_is_read_only) {
  EXPECT_TRUE(gives(rt::convert(of(dtype::fp32), constant(dtype::bf16)), fb::errc::read_only));
  EXPECT_TRUE(gives(rt::choose_qparams(dtype::int8, of(dtype::fp32), {fb::by_token{}, constant(dtype::fp32, 1)}),
                    fb::errc::read_only));
  EXPECT_TRUE(gives(rt::choose_qparams(dtype::int8, of(dtype::fp32), unit), fb::errc::read_only));
  EXPECT_TRUE(gives(rt::convert(of(dtype::fp32), of(dtype::bf16, 63)), fb::errc::shape_mismatch));
}

TEST_F(refusals, check_8_bit_moments) {
  const fb::any_view first = of(dtype::int8), second = of(dtype::uint8), scales = of(dtype::fp32, 3);
  const fb::any_view m = of(dtype::fp32), v = of(dtype::fp32);
  const fb::any_moments moments{first, second, scales}, kept{first, second, constant(dtype::fp32, 3)};
  const auto step = [&](const fb::any_moments& state, const auto&... options) {
    return rt::adam_step(m, v, state, fb::adam{}, options...);
  };
  EXPECT_SAYS(step({second, second, scales}), "the moments cannot be uint8 here");
  EXPECT_SAYS(step({first, first, scales}), "the moments cannot be int8 here");
  EXPECT_SAYS(step({first, second, of(dtype::bf16, 3)}), "the scales cannot be bf16 here");
  EXPECT_SAYS(step(moments, fb::step{1}), "this call needs stochastic");
  EXPECT_SAYS(step(moments, fb::stochastic{1}), "this call needs step");
  EXPECT_SAYS(rt::adam_step(m, of(dtype::fp64), moments, fb::adamw{}), "the parameters cannot be fp64 here");
  EXPECT_SAYS(rt::quantize_moments(m, of(dtype::bf16), moments), "the input cannot be bf16 here");
  EXPECT_SAYS(rt::quantize_moments(m, v, moments, fb::stochastic{1}), "this call cannot use stochastic");
  EXPECT_SAYS(rt::dequantize_moments(moments, of(dtype::f16), v), "the output cannot be f16 here");
  EXPECT_TRUE(gives(step(kept, fb::step{1}, fb::stochastic{1}), fb::errc::read_only));
  EXPECT_TRUE(gives(rt::quantize_moments(m, v, kept), fb::errc::read_only));
  EXPECT_TRUE(gives(rt::dequantize_moments(kept, m, constant(dtype::fp32)), fb::errc::read_only));
  ASSERT_OK(rt::dequantize_moments(kept, m, v));
}

// A kernel that was picked for no type would be a null pointer.
TEST_F(refusals, every_pair_of_types_is_served_or_refused) {
  int served = 0;
  const auto count = [&](fb::status outcome) {
    served += outcome.ok() ? 1 : 0;
    EXPECT_TRUE(outcome.ok() || outcome.code == fb::errc::unsupported_type) << fb::message(outcome);
  };
  for (const dtype a : fb::detail::every_dtype) {
    for (const dtype b : fb::detail::every_dtype) {
      const fb::any_view in = of(a, 8);
      const fb::any_view out = of(b, 8);
      fb::error_report report;
      for (const fb::status outcome :
           {rt::convert(in, out), rt::narrow(in, out), rt::widen(in, out), rt::quantize(in, out, unit),
            rt::dequantize(in, out, unit), rt::requantize(in, out, unit, unit),
            rt::fake_quantize(out.type(), in, in, unit), rt::measure_error(in, out, report),
            rt::measure_error(out.type(), in, report, unit), rt::add_scaled(in, out, 1),
            rt::quantize_dynamic(in, out, whole(dtype::fp32, dtype::int32))})
        count(outcome);
    }
  }
  int floats = 0;
  for (const auto& type : fb::detail::type_rows) floats += type.is_float ? 1 : 0;
  // Of the floats, 4 are values, of which 3 are for training, and e8m0fnu is only a scale. The rest are codes.
  const int integer_codes = 9, codes = floats - 4 - 1 + integer_codes;
  EXPECT_EQ(served, floats * floats + 3 + 3 + 5 * 4 * codes + integer_codes * integer_codes + 4 * 4 + 3 * 3);
}

TEST(any_options, keep_copies_and_yield_to_the_calls_own) {
  const std::vector<float> x(256, 0.5F);
  const auto codes_under = [&](const auto&... options) {
    std::vector<std::int8_t> codes(x.size());
    EXPECT_TRUE(
        rt::quantize(fb::view(x.data(), 256), fb::view(codes.data(), 256), fb::per_tensor(1.0), options...).ok());
    return codes;
  };
  const auto made = [] {
    fb::any_options options;
    options.set(fb::stochastic{1}).set(fb::within(1000, 24)).set(fb::stochastic{2}).set(fb::qrange{-3, 3});
    return std::vector{options};
  }();
  EXPECT_EQ(codes_under(fb::any_options{}), codes_under());
  EXPECT_EQ(codes_under(made[0]), codes_under(fb::stochastic{2, 0, 24}));
  EXPECT_NE(codes_under(made[0]), codes_under(fb::stochastic{2}));
  EXPECT_EQ(codes_under(fb::stochastic{7}, made[0]), codes_under(fb::stochastic{7, 0, 24}));
  EXPECT_EQ(codes_under(made[0], fb::qrange{5, 9}), std::vector<std::int8_t>(256, 5));
}

}  // namespace
}  // namespace refusals_test
