// Turns a call's run-time description of codes, values and scheme into fewbits' types.
#pragma once

#include <fewbits/options.hpp>
#include <fewbits/schemes.hpp>
#include <type_traits>

#include "arguments.hpp"

namespace shim {

template <class Code>
constexpr bool is_float_code = fb::dtype::e4m3fn <= fb::dtype_of<Code>&& fb::dtype::e2m1 >= fb::dtype_of<Code>;

inline fb::arithmetic arithmetic_of(const call& c) {
  return c.divide ? fb::arithmetic::divide : fb::arithmetic::reciprocal;
}

template <class Action>
fb::status with_codes(const tensor& codes, Action action) {
  return with<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, fb::int4x2, fb::uint4x2, fb::int2x4,
              fb::uint2x4, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m1x2>(codes, action);
}

/// Every value type for 8-bit integer codes, and fp32 for the rest.
template <class Code, class Action>
fb::status with_values(const tensor& values, Action action) {
  if constexpr (std::is_integral_v<Code> && sizeof(Code) == 1) {
    return with<float, double, fb::bf16, fb::f16>(values, action);
  } else {
    return with<float>(values, action);
  }
}

template <class Action, class... Arrays>
fb::status with_geometry(const call& c, Action action, Arrays... arrays) {
  switch (c.kind) {
    case scheme_kind::tensor: return action(fb::per_tensor(arrays...));
    case scheme_kind::channel: return action(fb::per_channel(arrays..., c.axis));
    case scheme_kind::token: return action(fb::per_token(arrays...));
    case scheme_kind::block: return action(fb::per_block(arrays..., c.axis, c.size));
    case scheme_kind::tile: return action(fb::per_tile(arrays..., c.rows, c.size));
  }
  return fb::errc::invalid_option;
}

/// Scales are fp32, or fp64 too for 8-bit integer codes. Float codes have no zero points.
template <class Code, class ZeroPoint = Code, class Action>
fb::status with_scheme(const call& c, Action action) {
  const auto with_scales = [&](auto scales) {
    if constexpr (is_float_code<Code>) {
      return with_geometry(c, action, scales);
    } else {
      return with<ZeroPoint>(c.zero_points, [&](auto offsets) { return with_geometry(c, action, scales, offsets); });
    }
  };
  if constexpr (std::is_integral_v<Code> && sizeof(Code) == 1) {
    return with<float, double>(c.scales, with_scales);
  } else {
    return with<float>(c.scales, with_scales);
  }
}

}  // namespace shim
