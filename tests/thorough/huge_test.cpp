// More than 2^32 elements. The input is untouched pages, so this takes 2 GiB.
#include <fewbits/fewbits.hpp>

#include "support/guarded.hpp"
#include "support/targets.hpp"

namespace {

SUITE_ON_EACH_TARGET(huge);

TEST_P(huge, tensors_give_what_their_chunks_do) {
  constexpr std::size_t count = (std::size_t{1} << 32) + 4099;
  constexpr std::size_t chunk = 4096;
  constexpr std::size_t starts[] = {0, (std::size_t{1} << 31) - chunk / 2, (std::size_t{1} << 32) - chunk / 2,
                                    count - 3 - chunk};
  const guarded_memory values(2 * count);
  const guarded_memory codes(count / 2 + 1);
  const fb::view in(reinterpret_cast<fb::bf16*>(values.begin()), count);
  const fb::view out(reinterpret_cast<fb::int4x2*>(codes.begin()), count);
  for (const std::size_t start : starts) std::fill_n(in.data() + start, chunk, fb::to_bf16(2.5F));
  in.data()[count - 1] = fb::to_bf16(-7.5F);

  fb::per_tensor chosen;
  ASSERT_OK(fb::quantize_dynamic(in, out, chosen, fb::recipe::symmetric, fb::stochastic{1}, target()));
  EXPECT_EQ(chosen.scale, 1);
  for (const std::size_t start : starts) {
    std::vector<fb::int4x2> wanted(chunk / 2);
    ASSERT_OK(fb::reference::quantize(fb::view(in.data() + start, chunk), wanted, chosen, fb::stochastic{1, 0, start}));
    EXPECT_EQ(std::memcmp(out.data() + start / 2, wanted.data(), chunk / 2), 0) << start;
  }

  in.data()[count - 2] = {0x7FC0};
  EXPECT_TRUE(gives(fb::choose_qparams<fb::int4x2>(in, chosen, target()), fb::errc::non_finite, count - 2));
}

}  // namespace
