#include <cstdio>
#include <fewbits/fewbits.hpp>
#include <vector>

int main() {
  namespace fb = fewbits;
  const std::vector<float> values{1.0f, -2.5f};
  std::vector<fb::bf16> rounded(values.size());
  const fb::status result = fb::convert(values, rounded);
  std::printf("fewbits %d on %s: %s\n", FEWBITS_VERSION, fb::name(fb::active_isa()), fb::message(result));
  return result.ok() && rounded[0].bits == 0x3F80 && rounded[1].bits == 0xC020 ? 0 : 1;
}
