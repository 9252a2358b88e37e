// The schemes and recipes of weights.hpp. No peer here does these workloads, so each is compared with the plain recipe.
#include <fewbits/weights.hpp>

#include "cases/arguments.hpp"

namespace bench {
namespace {

auto nf4(const workload& w) { return fb::per_block(scales(w), fb::nf4, 1, block_size(w)); }

/// The workload's fp32 scales make room for two arrays of f16.
auto with_offsets(const workload& w) {
  const fb::view<fb::f16> both = scales<fb::f16>(w);
  return fb::per_block(both, fb::offsets(fb::view(both.data() + w.groups, w.groups)), 1, block_size(w));
}

template <class Code, auto Scheme, class... Recipes>
const char* choose_by(const workload& w) {
  return outcome(fb::quantize_dynamic(input<float>(w), output<Code>(w), Scheme(w), isa_of(w), Recipes{}...));
}

case_spec in_groups(const char* code, std::int64_t size, const char* scale_type = "f32") {
  return case_spec("weights", "f32", code).grouped(1, size, scale_type);
}

const case_list cases{
    {"weights/int4_signed_peak", choose_by<fb::int4x2, blocks, fb::signed_peak_t>,
     in_groups("i4", 32).against("dynamic/int4_blocks_32")},
    {"weights/int4_search", choose_by<fb::int4x2, blocks, fb::search_scales_t>,
     in_groups("i4", 32).against("dynamic/int4_blocks_32")},
    {"weights/nvfp4_search", choose_by<fb::e2m1x2, nvfp4, fb::search_scales_t>,
     in_groups("e2m1", 16, "e4m3").against("dynamic/nvfp4")},
    {"weights/uint4_offsets", choose_by<fb::uint4x2, with_offsets>,
     in_groups("u4", 32).against("dynamic/int4_blocks_32")},
    {"weights/nf4", choose_by<fb::uint4x2, nf4>, in_groups("u4", 64).against("dynamic/int4_blocks_32")},
    {"weights/from_nf4", dequantize<fb::uint4x2, float, nf4>,
     case_spec("from_codebook", "u4", "f32").grouped(1, 64).against("dequantize/int4_blocks_32")},
};

}  // namespace
}  // namespace bench
