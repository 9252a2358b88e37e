// Schemes and options outlive the temporary containers that they were made from.
#include <algorithm>
#include <array>
#include <fewbits/fewbits.hpp>
#include <memory>
#include <optional>

#include "support/targets.hpp"

namespace temporaries_test {
namespace {

/// Spoils what it frees, so that a read of it shows without a sanitizer.
template <class T>
struct spoiling : std::allocator<T> {
  template <class U>
  struct rebind {
    using other = spoiling<U>;
  };

  void deallocate(T* data, std::size_t count) {
    std::fill_n(reinterpret_cast<volatile unsigned char*>(data), count * sizeof(T), 0xFF);
    std::allocator<T>::deallocate(data, count);
  }
};

template <class T>
std::vector<T, spoiling<T>> loaded(std::initializer_list<T> values) {
  return values;
}

/// Owns nothing, and does not say so as `std::span` does.
struct handle {
  float* start;

  [[nodiscard]] float* data() const { return start; }
  [[nodiscard]] static std::size_t size() { return 1; }
};

using floats = std::vector<float>;

template <class Scheme>
floats dequantized(const Scheme& scheme) {
  const std::int8_t codes[] = {1, 2, 3, 4};
  floats values(4);
  EXPECT_TRUE(gives(fb::dequantize(fb::view(codes, {2, 2}), values, scheme), fb::errc::ok));
  return values;
}

TEST(temporaries, schemes_keep_them) {
  const auto channels = fb::per_channel(loaded({1.0F, 2.0F}), 0);
  const auto shifted = fb::per_channel(loaded({1.0F, 2.0F}), loaded({1, 2}), 0);
  const auto tokens = fb::per_token(loaded({1.0F, 2.0F}), loaded({1, 2}));
  const auto blocks = fb::per_block(loaded({1.0F, 2.0F}), 1, 2);
  const auto tiles = fb::per_tile(std::array{1.0F, 2.0F}, 1, 2);
  EXPECT_EQ(dequantized(channels), (floats{1, 2, 6, 8}));
  EXPECT_EQ(dequantized(shifted), (floats{0, 1, 2, 4}));
  EXPECT_EQ(dequantized(tokens), (floats{0, 1, 2, 4}));
  EXPECT_EQ(dequantized(blocks), (floats{1, 2, 6, 8}));
  EXPECT_EQ(dequantized(tiles), (floats{1, 2, 6, 8}));

  const auto mx = fb::mx(loaded({fb::e8m0fnu{128}}));
  const auto nvfp4 = fb::nvfp4(loaded({fb::e4m3fn{0x40}}));
  const std::array<fb::e2m1x2, 1> one_and_two{{{0x42}}};
  floats values(2);
  ASSERT_OK(fb::reference::dequantize(one_and_two, values, mx));
  EXPECT_EQ(values, (floats{2, 4}));
  ASSERT_OK(fb::reference::dequantize(one_and_two, values, nvfp4));
  EXPECT_EQ(values, (floats{2, 4}));
}

TEST(temporaries, copies_of_schemes_outlive_the_first) {
  std::optional channels = fb::per_channel(loaded({1.0F, 2.0F}), 0);
  std::optional<fb::per_tensor> single = fb::per_tensor(loaded({fb::f16{0x4000}}), std::array{1});
  const auto other_channels = *channels;
  const fb::per_tensor other_single = *single;
  channels.reset();
  single = fb::per_tensor{};
  EXPECT_EQ(dequantized(other_channels), (floats{1, 2, 6, 8}));
  EXPECT_EQ(dequantized(other_single), (floats{0, 2, 4, 6}));
  static_assert(std::is_trivially_copyable_v<fb::per_tensor>);
}

TEST(temporaries, choosing_writes_to_what_is_kept_and_through_a_handle) {
  const floats x{255, 0};
  const auto kept = fb::per_token(floats(1));
  fb::per_tensor copied(floats(1), std::vector<int>(1));
  std::array<float, 2> outside{};
  ASSERT_OK(fb::choose_qparams<std::int8_t>(x, kept));
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(x, copied));
  ASSERT_OK(fb::choose_qparams<std::int8_t>(x, fb::per_token(handle{&outside[0]})));
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(x, fb::per_tensor(handle{&outside[1]})));
  EXPECT_EQ(kept.scales.data()[0], 2);
  EXPECT_EQ(dequantized(copied), (floats{1, 2, 3, 4}));
  EXPECT_EQ(outside, (std::array{2.0F, 1.0F}));
}

TEST(temporaries, noise_keeps_them_through_copies) {
  const auto rounds_up = [](const fb::noise& draws) {
    std::array<fb::bf16, 2> out{};
    EXPECT_TRUE(fb::reference::convert(floats(2, 1.00390625F), out, draws).ok());
    return std::pair{out[0].bits == 0x3F81, out[1].bits == 0x3F81};
  };
  std::optional<fb::noise> first(loaded<std::uint16_t>({0, 0xFFFF}));
  EXPECT_EQ(rounds_up(*first), std::pair(true, false));
  const fb::noise copy = *first;
  fb::noise assigned(std::array<std::uint16_t, 2>{0xFFFF, 0});
  EXPECT_EQ(rounds_up(assigned), std::pair(false, true));
  assigned = *first;
  first.reset();
  EXPECT_EQ(rounds_up(copy), std::pair(true, false));
  EXPECT_EQ(rounds_up(assigned), std::pair(true, false));
}

SUITE_ON_EACH_TARGET(temporary_per_tensor);

const floats onnx_example{0, 2, -3, -2.5F, 1.34F, 0.5F};

TEST_P(temporary_per_tensor, is_chosen_into_its_variables) {
  std::vector<std::uint8_t> codes(6);
  float scale = 1;
  std::uint8_t zero = 0;
  ASSERT_OK(fb::quantize_dynamic(onnx_example, codes, fb::per_tensor(scale, zero), target()));
  EXPECT_EQ(scale, 5.0F / 255);
  EXPECT_EQ(zero, 153);
  EXPECT_EQ(codes[1], 255);

  double wide_scale = 1;
  long long wide_zero = 0;
  ASSERT_OK(fb::choose_qparams<std::int8_t>(onnx_example, fb::per_tensor{wide_scale, wide_zero}, target()));
  EXPECT_EQ(wide_scale, scale);
  EXPECT_EQ(wide_zero, 25);
  ASSERT_OK(fb::reference::choose_qparams<std::int8_t>(onnx_example, fb::per_tensor(scale), fb::recipe::symmetric));
  EXPECT_EQ(scale, 3 / 127.5F);
  EXPECT_TRUE(gives(fb::choose_qparams<std::int8_t>(onnx_example, fb::per_tensor(scale, zero), target()),
                    fb::errc::zero_point_type));
}

TEST_P(temporary_per_tensor, is_refused_if_a_choice_would_be_lost) {
  float scale = 1;
  const float fixed = 1;
  floats array(1);
  const auto choose = [](fb::per_tensor&& scheme) {
    return fb::choose_qparams<std::uint8_t>(onnx_example, static_cast<fb::per_tensor&&>(scheme), target());
  };
  EXPECT_FALSE(choose({}).ok());
  EXPECT_FALSE(choose({fixed, 0}).ok());
  EXPECT_FALSE(choose(fb::per_tensor(floats(1), std::vector<int>(1))).ok());
  EXPECT_FALSE(choose(fb::per_tensor(array, std::vector<int>(1))).ok());
  EXPECT_TRUE(gives(choose({scale, 0}), fb::errc::missing_zero_points));
  EXPECT_TRUE(gives(choose(fb::per_tensor(array)), fb::errc::missing_zero_points));
}

TEST(temporaries, a_named_per_tensor_keeps_what_is_chosen_and_leaves_its_variables) {
  float scale = 1;
  int zero = 0;
  fb::per_tensor named(scale, zero);
  scale = 2;
  EXPECT_EQ(dequantized(named), (floats{1, 2, 3, 4}));
  ASSERT_OK(fb::choose_qparams<std::uint8_t>(onnx_example, named));
  EXPECT_EQ(std::tuple(named.zero_point, scale, zero), std::tuple(153, 2, 0));
  const double chosen = named.scale;
  ASSERT_OK(fb::reference::choose_qparams<std::uint8_t>(onnx_example, named));
  EXPECT_EQ(named.scale, chosen);
  EXPECT_EQ(chosen, 5.0F / 255);
}

}  // namespace
}  // namespace temporaries_test
