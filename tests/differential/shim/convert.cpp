#include <fewbits/convert.hpp>
#include <fewbits/draws.hpp>
#include <fewbits/narrow.hpp>
#include <fewbits/repack.hpp>

#include "arguments.hpp"

namespace shim {
namespace {

template <class... Others, class Action>
fb::status with_narrow_float(const tensor& source, Action action) {
  return with<fb::bf16, fb::f16, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn, fb::e3m2fn, fb::e2m1x2,
              fb::e8m0fnu, Others...>(source, action);
}

template <class Wide, class Narrow>
fb::status narrow(const call& c) {
  return with<Wide>(c.x, [&](auto x) {
    return with<Narrow>(c.y, [&](auto y) { return fb::narrow(x, y, fb::overflow::unchecked, isa_of(c)); });
  });
}

}  // namespace

extern "C" const char* shim_convert(const call& c) {
  const auto from = [&](auto x) {
    const fb::overflow rule = c.saturate ? fb::overflow::saturate : fb::overflow::unchecked;
    return [&c, x, rule](auto y) { return fb::convert(x, y, rule, isa_of(c)); };
  };
  return explain(with_narrow_float<float, double>(c.x, [&](auto x) {
    using source = typename decltype(x)::element_type;
    if constexpr (std::is_same_v<source, double>) {
      return with_narrow_float<float>(c.y, from(x));
    } else if constexpr (std::is_same_v<source, float>) {
      return with_narrow_float<double>(c.y, from(x));
    } else if constexpr (std::is_same_v<source, fb::bf16>) {
      return with<float, fb::f16, fb::e4m3fn>(c.y, from(x));
    } else if constexpr (std::is_same_v<source, fb::f16>) {
      return with<float, fb::bf16>(c.y, from(x));
    } else {
      return with<float>(c.y, from(x));
    }
  }));
}

extern "C" const char* shim_narrow(const call& c) {
  switch (parse_dtype(c.x.type)) {
    case fb::dtype::int64: return explain(narrow<std::int64_t, std::int32_t>(c));
    case fb::dtype::uint64: return explain(narrow<std::uint64_t, std::uint32_t>(c));
    default: return explain(narrow<double, float>(c));
  }
}

extern "C" const char* shim_round_stochastically(const call& c) {
  return explain(with<float>(c.x, [&](auto x) {
    return with<fb::bf16>(c.y, [&](auto y) { return fb::convert(x, y, fb::stochastic{c.seed, c.stream}, isa_of(c)); });
  }));
}

extern "C" const char* shim_repack_high_first(const call& c) {
  return explain(with<fb::uint4x2>(c.x, [&](auto x) {
    return with<fb::uint4x2>(
        c.y, [&](auto y) { return fb::repack(x, y, fb::packing::high_first, fb::packing::low_first, isa_of(c)); });
  }));
}

extern "C" const char* shim_draws(const call& c) {
  return explain(with<std::uint16_t>(c.y, [&](auto y) {
    return fb::draws(y, fb::stochastic{c.seed, c.stream}, isa_of(c));
  }));
}

}  // namespace shim
