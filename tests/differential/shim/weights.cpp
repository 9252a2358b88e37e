#include <fewbits/swizzle.hpp>
#include <fewbits/weights.hpp>

#include "arguments.hpp"

namespace shim {
namespace {

/// Calls `action(values, codes, scheme)` for blocks along the last axis.
template <class Action>
const char* with_nf4(const call& c, const tensor& values, const tensor& codes, Action action) {
  return explain(with<float>(c.scales, [&](auto scales) {
    return with<float, fb::bf16, fb::f16>(values, [&](auto x) {
      return with<fb::uint4x2>(codes, [&](auto q) { return action(x, q, fb::per_block(scales, fb::nf4, -1, c.size)); });
    });
  }));
}

/// Calls `action(values, codes, scales)`.
template <class Scale, class Code, class Action>
const char* with_arrays(const call& c, Action action) {
  return explain(with<Scale>(c.scales, [&](auto scales) {
    return with<float>(c.x,
                       [&](auto x) { return with<Code>(c.y, [&](auto codes) { return action(x, codes, scales); }); });
  }));
}

}  // namespace

extern "C" const char* shim_quantize_nf4(const call& c) {
  return with_nf4(c, c.x, c.y,
                  [&](auto x, auto q, auto scheme) { return fb::quantize_dynamic(x, q, scheme, isa_of(c)); });
}

extern "C" const char* shim_dequantize_nf4(const call& c) {
  return with_nf4(c, c.y, c.x, [&](auto x, auto q, auto scheme) { return fb::dequantize(q, x, scheme, isa_of(c)); });
}

extern "C" const char* shim_quantize_under_powers(const call& c) {
  return with_arrays<fb::e8m0fnu, std::int8_t>(c, [&](auto x, auto codes, auto scales) {
    return fb::quantize(x, codes, fb::per_block(scales, c.axis, c.size), fb::arithmetic::divide, isa_of(c));
  });
}

extern "C" const char* shim_quantize_under_float_zero_points(const call& c) {
  return with_arrays<float, std::uint8_t>(c, [&](auto x, auto codes, auto scales) {
    return with<float>(c.zero_points, [&](auto zeros) {
      return fb::quantize(x, codes, fb::per_channel(scales, fb::float_zero_points(zeros), c.axis), isa_of(c));
    });
  });
}

extern "C" const char* shim_swizzle_scales(const call& c) {
  return explain(with<std::uint8_t>(c.x, [&](auto in) {
    return with<std::uint8_t>(c.y, [&](auto out) { return fb::swizzle_scales(in, out, isa_of(c)); });
  }));
}

}  // namespace shim
