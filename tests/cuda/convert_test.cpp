#include "trial.hpp"

namespace convert_test {
namespace {

template <class In>
content floats_for(trial& t) {
  return fb::limits<In>::bits <= 8 || t.one_in(4) ? content::bits : content::specials;
}

fb::overflow pick_overflow(trial& t) {
  return t.pick({fb::overflow::unchecked, fb::overflow::saturate, fb::overflow::error});
}

template <class In, class Out>
void compare_nearest() {
  for_device_shapes(30, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, floats_for<In>(t));
    const auto out = t.output<Out>(shape);
    const fb::overflow on_overflow = pick_overflow(t);
    const fb::non_finite on_non_finite = t.one_in(3) ? fb::non_finite::error : fb::non_finite::allow;
    ASSERT_DEVICE_AGREES(t, convert, (in, out), (, on_overflow, on_non_finite));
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
  for_device_shapes(60, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<float>(shape, floats_for<float>(t));
    const auto brain = t.output<fb::bf16>(shape);
    const auto half = t.output<fb::f16>(shape);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(shape);
    const fb::noise own(t.input<std::uint16_t>(shape, content::bits));
    const fb::generator engine = t.pick({fb::generator::philox10, fb::generator::philox7, fb::generator::ars7});
    ASSERT_DEVICE_AGREES(t, convert, (in, brain), (, rng));
    ASSERT_DEVICE_AGREES(t, convert, (in, brain), (, rng, box));
    ASSERT_DEVICE_AGREES(t, convert, (in, half), (, rng, engine));
    ASSERT_DEVICE_AGREES(t, convert, (in, half), (, own, fb::overflow::error));
  });
}

template <class Wide, class Narrow>
void compare_resizing() {
  for_device_shapes(20, [](trial& t, const fb::dims& shape) {
    const content nearly_fitting{fb::limits<Narrow>::lowest < 0 ? INT32_MIN - (INT64_C(1) << 24) : 0, INT32_MAX};
    const auto wide = t.input<Wide>(shape, t.one_in(2) ? content::bits : nearly_fitting);
    const auto given = t.input<Narrow>(shape, content::bits);
    const auto narrowed = t.output<Narrow>(shape);
    const auto widened = t.output<Wide>(shape);
    const fb::overflow on_overflow = pick_overflow(t);
    ASSERT_DEVICE_AGREES(t, narrow, (wide, narrowed), ());
    ASSERT_DEVICE_AGREES(t, narrow, (wide, narrowed), (, on_overflow));
    ASSERT_DEVICE_AGREES(t, widen, (given, widened), ());
  });
}

TEST(cuda, narrow_and_widen_agree) {
  compare_resizing<std::int64_t, std::int32_t>();
  compare_resizing<std::uint64_t, std::uint32_t>();
  compare_resizing<double, float>();
}

TEST(cuda, a_call_in_place_agrees_and_leaves_its_input_after_a_fault) {
  int faults = 0;
  for_device_shapes(20, [&](trial& t, const fb::dims& shape) {
    const auto both = t.in_place<fb::bf16, fb::f16>(shape, content::specials);
    ASSERT_DEVICE_AGREES(t, convert, (both.first, both.second), (, fb::overflow::error));
    faults += t.outcome.ok() ? 0 : 1;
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
