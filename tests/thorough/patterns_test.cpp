// All 2^32 fp32 patterns through each conversion to nearest.
#include <numeric>

#include "unit/conversions.hpp"

namespace {

template <class Out>
class every_pattern : public testing::Test {};

using targets = testing::Types<fb::bf16, fb::f16, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn,
                               fb::e3m2fn, fb::e2m1x2, fb::e8m0fnu>;
TYPED_TEST_SUITE(every_pattern, targets, );

// `value_cast` shares no code with the vector kernels, and the unit tests hold it to the reference, which is far
// slower.
TYPED_TEST(every_pattern, converts_as_value_cast_on_each_target_that_runs_here) {
  constexpr std::size_t chunk = 1 << 16;
  std::vector<std::uint32_t> bits(chunk);
  const fb::view<const float> in(reinterpret_cast<const float*>(bits.data()), chunk);
  auto wanted = packed<TypeParam>(patterns(chunk));
  auto found = wanted;
  for (std::uint64_t first = 0; first >> 32 == 0; first += chunk) {
    std::iota(bits.begin(), bits.end(), static_cast<std::uint32_t>(first));
    for (std::size_t i = 0; i < chunk; ++i) {
      const auto code = fb::value_cast<TypeParam>(from_bits<float>(bits[i]));
      if constexpr (fb::limits<TypeParam>::bits == 4) {
        wanted[i / 2].bits = static_cast<std::uint8_t>(i % 2 == 0 ? code.bits : wanted[i / 2].bits | code.bits << 4);
      } else {
        wanted[i] = code;
      }
    }
    for (const fb::isa set : {fb::isa::scalar, fb::isa::neon, fb::isa::avx2, fb::isa::avx512}) {
      if (!fb::supported(set)) continue;
      ASSERT_OK(fb::convert(in, found, set));
      ASSERT_EQ(std::memcmp(found.data(), wanted.data(), found.size() * sizeof(TypeParam)), 0)
          << fb::name(set) << " from " << std::hex << first;
    }
  }
}

}  // namespace
