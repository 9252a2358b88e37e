// The generators against their authors' library.
#include <Random123/ars.h>
#include <Random123/philox.h>
#include <gtest/gtest.h>

#include <cstring>
#include <fewbits/draws.hpp>
#include <random>
#include <vector>

namespace {

namespace fb = fewbits;

r123array4x32 words_of(std::uint64_t low, std::uint64_t high) {
  const std::uint64_t halves[] = {low, high};
  r123array4x32 words;
  std::memcpy(words.v, halves, sizeof halves);
  return words;
}

/// `block_of(counter, key)` is Random123's answer.
template <class Block>
void expect_blocks(fb::generator engine, Block block_of) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    // Every second trial carries into the counter's second word.
    const std::uint64_t first = trial % 2 == 0 ? random() >> 4 : random() >> 4 | 0xFFFFFFF0;
    const fb::stochastic rng{random(), random(), 8 * first};
    std::vector<std::uint16_t> wanted(8 * 40);
    for (std::size_t block = 0; block < wanted.size() / 8; ++block)
      std::memcpy(&wanted[8 * block], block_of(words_of(first + block, rng.stream), words_of(rng.seed, 0)).v, 16);
    for (const fb::isa set : {fb::isa::scalar, fb::isa::neon, fb::isa::avx2, fb::isa::avx512}) {
      if (!fb::supported(set)) continue;
      std::vector<std::uint16_t> found(wanted.size());
      ASSERT_TRUE(fb::draws(found, rng, engine, set).ok());
      ASSERT_EQ(found, wanted) << fb::name(set) << ", trial " << trial;
    }
  }
}

TEST(random123, gives_our_philox) {
  for (const unsigned rounds : {7U, 10U}) {
    expect_blocks(rounds == 7 ? fb::generator::philox7 : fb::generator::philox10, [&](auto counter, auto key) {
      return philox4x32_R(rounds, counter, {{key.v[0], key.v[1]}});
    });
  }
}

TEST(random123, gives_our_ars) {
#if R123_USE_AES_NI
  if (haveAESNI() != 0)
    return expect_blocks(fb::generator::ars7, [](auto counter, auto key) { return ars4x32_R(7, counter, key); });
#endif
  GTEST_SKIP() << "Random123 has ARS only for x86's AES instructions";
}

}  // namespace
