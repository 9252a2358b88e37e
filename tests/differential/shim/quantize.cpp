#include <fewbits/quantize.hpp>
#include <fewbits/requantize.hpp>

#include "schemes.hpp"

namespace shim {

extern "C" const char* shim_quantize(const call& c) {
  return explain(with_codes(c.y, [&](auto codes) {
    using code = typename decltype(codes)::element_type;
    return with_values<code>(c.x, [&](auto x) {
      return with_scheme<code>(c, [&](auto scheme) {
        if constexpr (is_float_code<code>) {
          return fb::quantize(x, codes, scheme, arithmetic_of(c), isa_of(c));
        } else {
          return fb::quantize(x, codes, scheme, fb::qrange{c.qmin, c.qmax}, arithmetic_of(c), isa_of(c));
        }
      });
    });
  }));
}

extern "C" const char* shim_dequantize(const call& c) {
  return explain(with_codes(c.x, [&](auto codes) {
    using code = typename decltype(codes)::element_type;
    return with_values<code>(c.y, [&](auto y) {
      return with_scheme<code>(c, [&](auto scheme) { return fb::dequantize(codes, y, scheme, isa_of(c)); });
    });
  }));
}

extern "C" const char* shim_fake_quantize(const call& c) {
  return explain(with<std::int8_t, std::uint8_t>(c.zero_points, [&](auto zero_points) {
    using code = typename decltype(zero_points)::element_type;
    return with<float>(c.x, [&](auto x) {
      return with<float>(c.y, [&](auto y) {
        return with_scheme<code>(c, [&](auto scheme) {
          return fb::fake_quantize<code>(x, y, scheme, fb::qrange{c.qmin, c.qmax}, isa_of(c));
        });
      });
    });
  }));
}

}  // namespace shim
