#include <fewbits/qparams.hpp>
#include <fewbits/quantize.hpp>
#include <fewbits/ranges.hpp>

#include "arguments.hpp"

namespace shim {
namespace {

/// Calls `action(values, codes, scheme)`.
template <class Action>
const char* with_mx(const call& c, const tensor& values, const tensor& codes, Action action) {
  return explain(with<fb::e8m0fnu>(c.scales, [&](auto scales) {
    const auto scheme = fb::mx(scales, c.axis, c.ceil ? fb::mx_rule::ceil : fb::mx_rule::floor);
    return with<float, fb::bf16, fb::f16>(values, [&](auto x) {
      return with<fb::e4m3fn, fb::e5m2, fb::e2m3fn, fb::e3m2fn, fb::e2m1x2>(
          codes, [&](auto elements) { return action(x, elements, scheme); });
    });
  }));
}

template <class Action>
const char* with_nvfp4(const call& c, const tensor& values, const tensor& codes, Action action) {
  return explain(with<fb::e4m3fn>(c.scales, [&](auto scales) {
    const auto scheme = fb::nvfp4(scales, c.axis, static_cast<float>(c.tensor_scale));
    return with<float, fb::bf16>(values, [&](auto x) {
      return with<fb::e2m1x2>(codes, [&](auto elements) { return action(x, elements, scheme); });
    });
  }));
}

auto quantizer(const call& c) {
  return [&c](auto x, auto codes, auto scheme) {
    return fb::quantize_dynamic(x, codes, scheme, fb::non_finite::allow, isa_of(c));
  };
}

auto dequantizer(const call& c) {
  return [&c](auto x, auto codes, auto scheme) { return fb::dequantize(codes, x, scheme, isa_of(c)); };
}

}  // namespace

extern "C" const char* shim_quantize_mx(const call& c) { return with_mx(c, c.x, c.y, quantizer(c)); }

extern "C" const char* shim_dequantize_mx(const call& c) { return with_mx(c, c.y, c.x, dequantizer(c)); }

extern "C" const char* shim_quantize_nvfp4(const call& c) { return with_nvfp4(c, c.x, c.y, quantizer(c)); }

extern "C" const char* shim_dequantize_nvfp4(const call& c) { return with_nvfp4(c, c.y, c.x, dequantizer(c)); }

extern "C" const char* shim_nvfp4_tensor_scale(const call& c) {
  return explain(with<float, fb::bf16>(c.x, [&](auto x) {
    return with<float>(c.y, [&](auto scale) { return fb::nvfp4_tensor_scale(x, *scale.data(), isa_of(c)); });
  }));
}

}  // namespace shim
