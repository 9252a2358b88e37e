#include <fewbits/runtime.hpp>
#include <string>

int main() {
  namespace fb = fewbits;
  const float values[] = {1.0F, -2.5F};
  std::int8_t codes[2] = {};
  const auto quantize = [&](fb::dtype code) {
    return fb::runtime::quantize(fb::view(values, 2), {code, codes, 2}, fb::per_tensor(0.5));
  };
  const std::string left_out = fb::message(quantize(fb::dtype::uint8));
  return quantize(fb::dtype::int8).ok() && codes[1] == -5 && left_out == "the output cannot be uint8 here" ? 0 : 1;
}
