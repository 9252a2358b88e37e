#include "trial.hpp"

namespace convert_test {
namespace {

template <class In>
content floats_for(scene& s) {
  return fb::limits<In>::bits <= 8 || s.one_in(4) ? content::bits : content::hostile;
}

fb::overflow pick_overflow(scene& s) {
  return s.pick({fb::overflow::unchecked, fb::overflow::saturate, fb::overflow::error});
}

template <class In, class Out>
void compare_nearest() {
  for_device_shapes(30, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<In>(shape, floats_for<In>(s));
    const auto out = s.output<Out>(shape);
    const fb::overflow on_overflow = pick_overflow(s);
    const fb::non_finite on_non_finite = s.one_in(3) ? fb::non_finite::error : fb::non_finite::allow;
    ASSERT_DEVICE_AGREES(s, convert, (in, out), (, on_overflow, on_non_finite));
  });
}

TEST(cuda, convert_agrees_for_each_width) {
  compare_nearest<float, fb::bf16>();
  compare_nearest<double, fb::e4m3fn>();
  compare_nearest<fb::f16, fb::e2m1x2>();
  compare_nearest<fb::e2m1x2, double>();
  compare_nearest<fb::e5m2, fb::e8m0fnu>();
}

TEST(cuda, stochastic_rounding_agrees_at_any_offset_and_in_any_box) {
  for_device_shapes(60, [](scene& s, const fb::dims& shape) {
    const auto in = s.input<float>(shape, floats_for<float>(s));
    const auto brain = s.output<fb::bf16>(shape);
    const auto half = s.output<fb::f16>(shape);
    const fb::stochastic dice = s.dice();
    const fb::within box = s.box(shape);
    const fb::noise own(s.input<std::uint16_t>(shape, content::bits));
    const fb::generator engine = s.pick({fb::generator::philox10, fb::generator::philox7, fb::generator::ars7});
    ASSERT_DEVICE_AGREES(s, convert, (in, brain), (, dice));
    ASSERT_DEVICE_AGREES(s, convert, (in, brain), (, dice, box));
    ASSERT_DEVICE_AGREES(s, convert, (in, half), (, dice, engine));
    ASSERT_DEVICE_AGREES(s, convert, (in, half), (, own, fb::overflow::error));
  });
}

template <class Wide, class Narrow>
void compare_resizing() {
  for_device_shapes(20, [](scene& s, const fb::dims& shape) {
    const content nearly_fitting{fb::limits<Narrow>::lowest < 0 ? INT32_MIN - (INT64_C(1) << 24) : 0, INT32_MAX};
    const auto wide = s.input<Wide>(shape, s.one_in(2) ? content::bits : nearly_fitting);
    const auto given = s.input<Narrow>(shape, content::bits);
    const auto narrowed = s.output<Narrow>(shape);
    const auto widened = s.output<Wide>(shape);
    const fb::overflow on_overflow = pick_overflow(s);
    ASSERT_DEVICE_AGREES(s, narrow, (wide, narrowed), ());
    ASSERT_DEVICE_AGREES(s, narrow, (wide, narrowed), (, on_overflow));
    ASSERT_DEVICE_AGREES(s, widen, (given, widened), ());
  });
}

TEST(cuda, narrow_and_widen_agree) {
  compare_resizing<std::int64_t, std::int32_t>();
  compare_resizing<std::uint64_t, std::uint32_t>();
  compare_resizing<double, float>();
}

TEST(cuda, a_call_in_place_agrees_and_leaves_its_input_after_a_fault) {
  int faults = 0;
  for_device_shapes(20, [&](scene& s, const fb::dims& shape) {
    const auto both = s.in_place<fb::bf16, fb::f16>(shape, content::hostile);
    ASSERT_DEVICE_AGREES(s, convert, (both.first, both.second), (, fb::overflow::error));
    faults += s.outcome.ok() ? 0 : 1;
  });
  EXPECT_GT(faults, 3);
}

TEST(cuda, positions_have_64_bits) {
  constexpr std::int64_t count = (INT64_C(1) << 32) + 2051;
  constexpr std::int64_t first = count - 3003;
  const std::vector<float> value{1.2F};
  const device_array<float> source(value);
  const device_array<fb::e2m1x2> codes((count + 1) / 2);
  ASSERT_OK(fb::cuda::convert(fb::view(source.data(), {count}, {0}), fb::view(codes.data(), count), the_stream(),
                              fb::stochastic{3}));
  std::vector<fb::e2m1x2> wanted((count - first + 1) / 2);
  ASSERT_OK(fb::reference::convert(fb::view(value.data(), {count - first}, {0}), wanted, fb::stochastic{3, 0, first}));
  EXPECT_EQ(unpacked(codes.read(first / 2)), unpacked(wanted));
}

}  // namespace
}  // namespace convert_test
