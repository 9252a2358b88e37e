#include "arguments.hpp"

#include <string_view>

namespace shim {

fb::dtype parse_dtype(const char* name) {
  for (int number = 0; name != nullptr && number <= static_cast<int>(fb::dtype::uint64); ++number) {
    const auto type = static_cast<fb::dtype>(number);
    if (std::string_view(name) == fb::name(type)) return type;
  }
  return fb::dtype::unknown;
}

fb::any_view to_view(const tensor& source) {
  return {parse_dtype(source.type), source.data, fb::dims::from(source.shape, source.rank),
          fb::dims::from(source.strides, source.rank)};
}

const char* explain(fb::status outcome) { return outcome.ok() ? nullptr : fb::message(outcome); }

/// The name of instruction set `number`, or null if it cannot run here.
extern "C" const char* supported_isa(int number) {
  const auto set = static_cast<fb::isa>(number);
  return fb::supported(set) ? fb::name(set) : nullptr;
}

}  // namespace shim
