#include <fewbits/qparams.hpp>

#include "schemes.hpp"

namespace shim {
namespace {

fb::recipe recipe_of(const call& c) { return static_cast<fb::recipe>(c.recipe); }

template <class Code>
fb::status choose(const call& c) {
  return with<float>(c.x, [&](auto x) {
    return with_scheme<Code, std::int32_t>(c, [&](auto scheme) {
      const fb::qrange codes{c.qmin, c.qmax};
      return c.min_scale > 0
                 ? fb::choose_qparams<Code>(x, scheme, recipe_of(c), codes, fb::min_scale{c.min_scale}, isa_of(c))
                 : fb::choose_qparams<Code>(x, scheme, recipe_of(c), codes, isa_of(c));
    });
  });
}

}  // namespace

extern "C" const char* shim_choose_qparams(const call& c) {
  switch (parse_dtype(c.code_type)) {
    case fb::dtype::int8: return explain(choose<std::int8_t>(c));
    case fb::dtype::uint8: return explain(choose<std::uint8_t>(c));
    default: return explain(fb::errc::unsupported_type);
  }
}

extern "C" const char* shim_quantize_dynamic(const call& c) {
  return explain(with<std::int8_t, std::uint8_t, fb::e4m3fn, fb::e5m2>(c.y, [&](auto codes) {
    using code = typename decltype(codes)::element_type;
    return with<float>(c.x, [&](auto x) {
      return with_scheme<code, std::int32_t>(c, [&](auto scheme) {
        if constexpr (is_float_code<code>) {
          return fb::quantize_dynamic(x, codes, scheme, recipe_of(c), arithmetic_of(c), isa_of(c));
        } else {
          const fb::qrange range{c.qmin, c.qmax};
          return fb::quantize_dynamic(x, codes, scheme, recipe_of(c), range, arithmetic_of(c), isa_of(c));
        }
      });
    });
  }));
}

}  // namespace shim
