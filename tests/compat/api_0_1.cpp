// A program written against version 0.1. It is frozen: if it stops compiling or passing, mend the library.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fewbits/fewbits.hpp>
#include <vector>

namespace fb = fewbits;

static_assert(FEWBITS_VERSION >= 100);
static_assert(sizeof(fb::bf16) == 2 && sizeof(fb::f16) == 2 && sizeof(fb::e4m3fn) == 1 && sizeof(fb::int4x2) == 1);
static_assert(fb::limits<fb::e4m3fn>::max == 448 && fb::limits<fb::e5m2>::has_infinity);
static_assert(fb::limits<fb::e4m3fnuz>::max == 240 && fb::limits<fb::e5m2fnuz>::max == 57344);
static_assert(static_cast<int>(fb::errc::ok) == 0 && static_cast<int>(fb::errc::out_of_range) == 1);

namespace {

using floats = std::vector<float>;
using codes = std::vector<std::int8_t>;

int failures = 0;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::printf("failed: %s\n", what);
  ++failures;
}

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__)

void conversion() {
  const floats w{1.0f, 1.00390625f, 1.01171875f, -2.0f};  // The middle two are ties.
  std::vector<fb::bf16> h(4);
  EXPECT(fb::convert(w, h).ok() && h[0].bits == 0x3F80 && h[1].bits == 0x3F80 && h[2].bits == 0x3F82);
  EXPECT(fb::convert(fb::view(w.data(), {2, 2}, {1, 2}), h).ok() && h[1].bits == 0x3F82);
  EXPECT(fb::to_float(fb::bf16{0x3F80}) == 1.0f && fb::to_bf16(-2.0f).bits == 0xC000);
  EXPECT(fb::value_cast<fb::e4m3fn>(1000.0f, fb::overflow::saturate).bits == 0x7E);

  // Philox4x32-10 of zeros starts 6627e8d5 e169c58d, and a tie goes up if its draw is under 0x8000.
  std::array<std::uint16_t, 4> draws{};
  EXPECT(fb::draws(draws, fb::stochastic{0}).ok() && draws[0] == 0xE8D5 && draws[1] == 0x6627 && draws[2] == 0xC58D);
  EXPECT(fb::convert(w, h, fb::stochastic{0, 0, 0}).ok() && h[1].bits == 0x3F81 && h[2].bits == 0x3F81);
  EXPECT(fb::convert(w, h, fb::noise(draws)).ok() && h[1].bits == 0x3F81 && h[2].bits == 0x3F81);
  EXPECT(fb::convert(fb::view(&w[2], 1), fb::view(h.data(), 1), fb::stochastic{0}, fb::within({4}, {1})).ok() &&
         h[0].bits == 0x3F82);

  EXPECT(fb::supported(fb::active_isa()) && std::strcmp(fb::name(fb::isa::avx2), "avx2") == 0);
  EXPECT(fb::convert(w, h, fb::isa::scalar).ok() && h[3].bits == 0xC000);
  const fb::parallel serial([](std::size_t count, fb::task task) {
    for (std::size_t i = 0; i < count; ++i) task(i);
  });
  EXPECT(fb::convert(w, h, serial).ok() && fb::reference::convert(w, h).ok() && h[2].bits == 0x3F82);
}

void narrowing() {
  std::vector<std::int64_t> ids64{7, std::int64_t{1} << 40};
  std::vector<std::int32_t> ids32(2);
  const fb::status s = fb::narrow(ids64, ids32);
  EXPECT(!s.ok() && s.code == fb::errc::out_of_range && s.index == 1 && std::strlen(fb::message(s)) > 0);
  EXPECT(fb::narrow(ids64, ids32, fb::overflow::unchecked).ok() && ids32[1] == 0);
  EXPECT(fb::narrow(ids64, ids32, fb::overflow::saturate).ok() && ids32[1] == INT32_MAX);
  EXPECT(fb::widen(ids32, ids64).ok() && ids64[0] == 7 && ids64[1] == INT32_MAX);
}

void quantization() {
  const floats w{1.0f, -100.0f, 2.5f, 3.5f};
  const auto matrix = fb::view(w.data(), {2, 2});
  floats scales{0.5f, 1.0f};
  std::vector<std::int32_t> zero_points{0, 10};
  codes q(4);
  floats back(4);
  EXPECT(fb::quantize(w, q, fb::per_tensor{0.5f, 0}, fb::qrange{-127, 127}, fb::arithmetic::divide).ok() &&
         q == codes{2, -127, 5, 7});
  EXPECT(fb::quantize(matrix, q, fb::per_channel(scales, zero_points, 0)).ok() && q == codes{2, -128, 12, 14});
  EXPECT(fb::dequantize(fb::view(q.data(), {2, 2}), back, fb::per_block(scales, zero_points, 1, 32)).ok() &&
         back == floats{1.0f, -64.0f, 2.0f, 4.0f});
  EXPECT(fb::requantize(q, q, fb::per_tensor{1.0}, fb::per_tensor{2.0}).ok() && q == codes{1, -64, 6, 7});
  EXPECT(fb::fake_quantize<std::int8_t>(w, back, fb::per_tensor{1.0}).ok() && back == floats{1, -100, 2, 4});
  fb::error_report report{};
  EXPECT(fb::measure_error(w, back, report).ok() && report.max_error == 0.5 && report.count == 4);

  const floats ramp{0.0f, 255.0f, -510.0f, 0.0f};
  fb::per_tensor chosen{};
  EXPECT(fb::choose_qparams<std::int8_t>(ramp, chosen, fb::recipe::executorch).ok() && chosen.scale == 3 &&
         chosen.zero_point == 42);
  const auto tokens = fb::view(ramp.data(), {2, 2});
  EXPECT(fb::quantize_dynamic(tokens, q, fb::per_token(scales, zero_points), fb::non_finite::skip).ok() &&
         scales == floats{1, 2} && q == codes{-128, 127, -128, 127});
  std::array<fb::range, 2> ranges{};
  EXPECT(fb::measure_ranges(tokens, ranges, fb::by_token{}).ok() && ranges[0].hi == 255 && ranges[1].lo == -510);
}

void packed_formats() {
  const floats w{1.0f, -6.0f};
  std::array<fb::int4x2, 1> nibbles{};
  std::array<fb::int4x2, 1> swapped{};
  EXPECT(fb::quantize(w, nibbles, fb::per_tensor{1.0}).ok() && nibbles[0].bits == 0xA1);
  EXPECT(fb::repack(nibbles, swapped, fb::packing::low_first, fb::packing::high_first).ok() && swapped[0].bits == 0x1A);
  std::array<fb::e2m1x2, 1> elements{};
  std::array<fb::e8m0fnu, 1> scale{};
  EXPECT(fb::quantize_dynamic(w, elements, fb::mx(scale)).ok() && scale[0].bits == 127 && elements[0].bits == 0xF2);
}

void shards_and_updates() {
  fb::shard piece;
  EXPECT(fb::find_shard({9}, {4}, {fb::placement::shard(0)}, 2, piece).ok() && piece.shape[0] == 3 &&
         piece.offsets[0] == 6);
  const auto weight = fb::defer({9}, fb::normal{0.0f, 0.02f}, 1, fb::stream_of("weight"));
  floats whole(9);
  floats local(3);
  EXPECT(weight.is_random() && weight.bytes<float>() == 36);
  EXPECT(fb::materialize(weight, whole).ok() && fb::materialize(weight, local, fb::within(piece)).ok() &&
         local == floats(whole.begin() + 6, whole.end()) && local[0] != local[1]);

  const floats gradient{2.0f};
  floats parameter{1.0f};
  floats first{0.0f};
  floats second{0.0f};
  EXPECT(fb::add_scaled(gradient, parameter, 0.5f).ok() && parameter[0] == 2.0f);
  EXPECT(
      fb::adam_step(gradient, parameter, first, second, fb::adamw{0.5f, 0.5f, 0.75f, 0.0f, 0.0f}, fb::step{1}).ok() &&
      first[0] == 1.0f && second[0] == 1.0f && parameter[0] == 1.5f);
}

}  // namespace

int main() {
  conversion();
  narrowing();
  quantization();
  packed_formats();
  shards_and_updates();
  return failures == 0 ? 0 : 1;
}
