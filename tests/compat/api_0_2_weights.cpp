// A program written against the formats and recipes for weights that version 0.2 adds. It is frozen: if it stops
// compiling or passing, mend the library.
#include <array>
#include <cstdint>
#include <fewbits/ggml.hpp>
#include <fewbits/swizzle.hpp>
#include <fewbits/weights.hpp>
#include <vector>

namespace fb = fewbits;

static_assert(static_cast<int>(fb::errc::partial_block) == 47 && static_cast<int>(fb::errc::importance_count) == 48 &&
              static_cast<int>(fb::errc::invalid_importance) == 49 &&
              static_cast<int>(fb::errc::invalid_code_book) == 50);

template <class... Blocks>
constexpr int bytes_for_256 = ((256 / Blocks::elements * static_cast<int>(sizeof(Blocks))) + ...);

namespace ggml = fb::ggml;
static_assert(bytes_for_256<ggml::q8_0, ggml::q4_0, ggml::q4_1, ggml::q5_0, ggml::q5_1, ggml::iq4_nl> == 1088);
static_assert(bytes_for_256<ggml::q2_k, ggml::q3_k, ggml::q4_k, ggml::q5_k, ggml::q6_k, ggml::iq4_xs> == 860);
static_assert(ggml::q4_k::type_id == 12 && fb::swizzled_size(129, 5) == 2048);

namespace {

/// -8 to 7, twice.
std::vector<float> ramps() {
  std::vector<float> x(32);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 16) - 8;
  return x;
}

bool encodes() {
  const std::vector<float> x = ramps();
  std::vector<ggml::q4_0> blocks(1);
  std::vector<float> back(32);
  return fb::encode(x, blocks).ok() && blocks[0].scale.bits == 0x3C00 && blocks[0].codes[3] == 0x33 &&
         fb::encode(x, blocks, fb::importance(std::vector<float>(32, 2)), fb::isa::scalar).ok() &&
         fb::decode(blocks, back).ok() && back == x;
}

bool chooses() {
  const std::vector<float> x = ramps();
  std::vector<float> scale(1), zero(1);
  std::vector<fb::e8m0fnu> power(1);
  std::vector<fb::e4m3fn> nvidia(2);
  const auto whole = [&](const auto& mapping) { return fb::per_group(fb::by_tensor{}, scale, mapping); };
  const auto gives = [&](const auto& scheme, float wanted, const auto&... options) {
    return fb::choose_qparams<fb::uint4x2>(x, scheme, options...).ok() && scale[0] == wanted;
  };
  return gives(whole(fb::offsets(zero)), 1) && zero[0] == -8 && gives(whole(fb::float_zero_points(zero)), 1) &&
         zero[0] == 8 && gives(whole(fb::nf4), 8) && gives(whole(fb::code_book(std::array{-4.0F, 0.0F, 4.0F})), 2) &&
         gives(fb::per_token(scale, std::vector<int>(1)), 1, fb::signed_peak, fb::search_scales,
               fb::importance(std::vector<float>(32, 1))) &&
         fb::choose_qparams<std::int8_t>(x, fb::per_token(power)).ok() && power[0].bits == 124 &&
         fb::choose_qparams<std::int8_t>(x, fb::mx(power)).ok() && power[0].bits == 130 &&
         fb::choose_qparams<fb::e2m1x2>(x, fb::nvfp4(nvidia, -1, 1e6F, fb::nvfp4_rule::nvidia)).ok() &&
         nvidia[0].bits == 0;
}

bool takes_scales_of_zero() {
  std::vector<std::int8_t> codes(32);
  return fb::quantize(ramps(), codes, fb::per_tensor{0.0, 3}, fb::allow_zero_scales).ok() && codes[0] == 3;
}

bool swizzles() {
  const std::vector<std::uint8_t> scales{1, 2, 3, 4};
  std::vector<std::uint8_t> tiles(512), back(4);
  return fb::swizzle_scales(fb::view(scales.data(), {2, 2}), tiles).ok() && tiles[17] == 4 &&
         fb::unswizzle_scales(tiles, fb::view(back.data(), {2, 2})).ok() && back == scales;
}

}  // namespace

int main() { return encodes() && chooses() && takes_scales_of_zero() && swizzles() ? 0 : 1; }
