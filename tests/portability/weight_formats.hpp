// The part of operations.cpp for formats and recipes of weights. Their searches are slow, so the inputs are short.
#pragma once

#include <fewbits/compensation.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/swizzle.hpp>
#include <fewbits/weights.hpp>

#include "inputs.hpp"

#ifdef CHECKSUM_REFERENCE
#include <fewbits/reference/compensation.hpp>
#include <fewbits/reference/ggml.hpp>
#include <fewbits/reference/swizzle.hpp>
#include <fewbits/reference/weights.hpp>
#endif

namespace checksum {
namespace {

/// Two rows of 256, which fill the widest vector with groups. They take in the subnormals.
inline fb::view<const float> two_rows(const inputs& in) { return {in.weights + 4 * cols, {2, 256}}; }

/// One call's name for the blocks and their values, and with importance another for the blocks.
template <class Block, bool IsWeighted = false, class... Set>
void ggml_format(const inputs& in, const char* name, const char* weighted_name, Set... set) {
  struct {
    float values[512];
    Block blocks[512 / Block::elements];
  } both;
  const fb::status encoded = ops::encode(two_rows(in), flat(both.blocks), set...);
  keep(name, encoded.ok() ? ops::decode(flat(both.blocks), flat(both.values), set...) : encoded, both);
  if constexpr (IsWeighted) {
    float weights[256];
    for (int i = 0; i < 256; ++i) weights[i] = in.scales[i % cols];
    keep(weighted_name, ops::encode(two_rows(in), flat(both.blocks), fb::importance(flat(weights)), set...),
         both.blocks);
  }
}

template <class... Set>
void ggml_formats(const inputs& in, Set... set) {
  using namespace fb::ggml;
  ggml_format<q8_0, true>(in, "ggml.q8_0", "ggml.q8_0.importance", set...);
  ggml_format<q4_0>(in, "ggml.q4_0", "", set...);
  ggml_format<q4_1>(in, "ggml.q4_1", "", set...);
  ggml_format<q5_0>(in, "ggml.q5_0", "", set...);
  ggml_format<q5_1, true>(in, "ggml.q5_1", "ggml.q5_1.importance", set...);
  ggml_format<q2_k>(in, "ggml.q2_k", "", set...);
  ggml_format<q3_k>(in, "ggml.q3_k", "", set...);
  ggml_format<q4_k, true>(in, "ggml.q4_k", "ggml.q4_k.importance", set...);
  ggml_format<q5_k>(in, "ggml.q5_k", "", set...);
  ggml_format<q6_k, true>(in, "ggml.q6_k", "ggml.q6_k.importance", set...);
  ggml_format<iq4_nl>(in, "ggml.iq4_nl", "", set...);
  ggml_format<iq4_xs, true>(in, "ggml.iq4_xs", "ggml.iq4_xs.importance", set...);
  ggml_format<mxfp4, true>(in, "ggml.mxfp4", "ggml.mxfp4.importance", set...);
}

template <class... Set>
void scale_rules(const inputs& in, Set... set) {
  struct {
    std::int8_t codes[512];
    fb::e8m0fnu scales[16];
  } mxint8;
  keep("mxint8", ops::quantize_dynamic(two_rows(in), flat(mxint8.codes), fb::mx(flat(mxint8.scales)), set...), mxint8);
  const auto tiles = fb::per_tile(flat(mxint8.scales), 2, 16);
  keep("choose_qparams.e8m0", ops::choose_qparams<fb::e4m3fn>(two_rows(in), tiles, set...), mxint8.scales);

  struct {
    fb::e2m1x2 codes[256];
    fb::e4m3fn scales[32];
  } nvidia;
  const auto scheme = fb::nvfp4(flat(nvidia.scales), -1, 100.0f, fb::nvfp4_rule::nvidia);
  keep("nvfp4.nvidia", ops::quantize_dynamic(two_rows(in), fb::view(nvidia.codes, 512), scheme, set...), nvidia);

  std::uint8_t swizzled[fb::swizzled_size(130, 30)];
  const auto bytes = fb::view(reinterpret_cast<const std::uint8_t*>(in.noise), {130, 30});
  keep("swizzle_scales", ops::swizzle_scales(bytes, flat(swizzled), set...), swizzled);
  std::uint8_t restored[130 * 30];
  keep("unswizzle_scales", ops::unswizzle_scales(flat(swizzled), fb::view(restored, {130, 30}), set...), restored);
}

template <class... Set>
void weight_recipes(const inputs& in, Set... set) {
  // Fifteen groups, of which every fifth is short.
  const auto x = fb::view(in.weights + 4 * cols, {3, cols});
  struct {
    float values[3 * cols];
    float scales[15];
    float zeros[15];
    fb::uint4x2 codes[(3 * cols + 1) / 2];
  } all{};
  const auto codes = fb::view(all.codes, {3, cols});
  const auto symmetric = fb::per_block(flat(all.scales), 1, 32);
  keep("search.signed_peak", ops::choose_qparams<fb::int4x2>(x, symmetric, fb::search_scales, fb::signed_peak, set...),
       all);
  const auto with_offsets = fb::per_block(flat(all.scales), fb::offsets(flat(all.zeros)), 1, 32);
  keep("offsets", ops::quantize_dynamic(x, codes, with_offsets, set...), all);
  const auto with_zeros = fb::per_block(flat(all.scales), fb::float_zero_points(flat(all.zeros)), 1, 32);
  keep("float_zero_points", ops::choose_qparams<fb::uint4x2>(x, with_zeros, set...), all);
  const auto nf4 = fb::per_block(flat(all.scales), fb::nf4, 1, 32);
  keep("nf4", ops::quantize_dynamic(x, codes, nf4, set...), all);
  keep("nf4.dequantize", ops::dequantize(codes, flat(all.values), nf4, set...), all);

  const auto whole = fb::per_group(fb::by_tensor{}, fb::view(all.scales, 1));
  keep("search.far", ops::choose_qparams<fb::int2x4>(x, whole, fb::search_scales, set...), all.scales[0]);
  const auto with_whole_zeros = fb::per_block(flat(all.scales), fb::view(all.codes, 15), 1, 32);
  std::uint8_t unbiased[3 * cols];
  keep("dynamic.stochastic", ops::quantize_dynamic(x, flat(unbiased), with_whole_zeros, fb::qrange{0, 15}, rng, set...),
       unbiased);

  fb::e4m3fn scales[30];
  const auto nvfp4 = fb::nvfp4(flat(scales), -1, 0.01f);
  keep("search.nvfp4",
       ops::choose_qparams<fb::e2m1x2>(x, nvfp4, fb::search_scales, fb::importance(flat(in.scales)), set...), scales);
}

template <class... Set>
void compensation(const inputs& in, Set... set) {
  static std::uint8_t workspace[fb::compensation_workspace_size(256)];
  float diagonals[511];
  std::int32_t order[256];
  for (int i = 0; i < 511; ++i) diagonals[i] = i == 255 ? 90 : in.weights[i];
  for (int i = 0; i < 256; ++i) order[i] = i * 77 % 256;
  const auto factor = fb::view(diagonals, {256, 256}, {-1, 1}, 255);
  fb::e4m3fn codes[512];
  const auto scheme = fb::per_block(fb::view(in.scales, 6), 1, 100);
  keep("quantize_compensated",
       ops::quantize_compensated(two_rows(in), flat(codes), scheme, factor, flat(order), flat(workspace), set...),
       codes);
  fb::ggml::q4_k blocks[2];
  keep("encode_compensated",
       ops::encode_compensated(two_rows(in), flat(blocks), factor, flat(order), flat(workspace), set...), blocks);
}

}  // namespace
}  // namespace checksum
