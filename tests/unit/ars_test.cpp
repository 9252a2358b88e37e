// `generator::ars7`: in every operation that rounds stochastically, under each kind of AES instructions and with none.
#include <cstring>
#include <fewbits/fewbits.hpp>

#include "support/groupings.hpp"

namespace ars_test {
namespace {

constexpr fb::generator ars7 = fb::generator::ars7;

enum class aes { wide, narrow, software };

/// Hides from the library the CPU's AES instructions that are better than the parameter's.
class ars : public testing::TestWithParam<std::tuple<fb::isa, aes>> {
 protected:
  void SetUp() override {
    using namespace fb::detail;
    const aes kind = std::get<aes>(GetParam());
    const unsigned wanted = kind == aes::wide ? aes_bit | wide_aes_bit : kind == aes::narrow ? aes_bit : 0;
    if (!fb::supported(path()) || (present_ & wanted) != wanted) GTEST_SKIP() << "this CPU or build cannot run it";
    usable_isas = static_cast<byte>((present_ & ~(aes_bit | wide_aes_bit)) | wanted);
  }

  void TearDown() override { fb::detail::usable_isas = static_cast<unsigned char>(present_); }

  static fb::isa path() { return std::get<fb::isa>(GetParam()); }

  /// Calls `trial(scene, shape, dice, box)`. Half of the trials have long rows that start on a block, whose draws
  /// the kernels make themselves.
  template <class Trial>
  static void for_boxes(Trial trial) {
    for (std::int64_t seed = 0; seed < 36 && !HasFailure(); ++seed) {
      scene s(path(), seed, seed % 4 == 1);
      const bool is_on_blocks = seed % 2 == 0;
      const fb::dims shape = is_on_blocks
                                 ? fb::dims{1 + s.below(3), s.pick<std::int64_t>({64, 100, 512, 576, 1000, 1027})}
                                 : s.shape(1, 2500);
      fb::stochastic dice = s.dice();
      if (is_on_blocks)
        dice.offset =
            s.pick<std::uint64_t>({0, s.random() << 3, (std::uint64_t{8} << 32) - 600, 0 - std::uint64_t{592}});
      const fb::within aligned({9, s.pick<std::int64_t>({shape[shape.size() - 1], 2048})}, {s.below(2) * 4, 0});
      trial(s, shape, dice, is_on_blocks ? aligned : s.box(shape));
    }
  }

 private:
  unsigned present_ = fb::detail::usable_isa_bits();
};

const std::tuple<fb::isa, aes> ways[] = {{fb::isa::scalar, aes::software}, {fb::isa::neon, aes::wide},
                                         {fb::isa::neon, aes::software},   {fb::isa::avx2, aes::wide},
                                         {fb::isa::avx2, aes::narrow},     {fb::isa::avx2, aes::software},
                                         {fb::isa::avx512, aes::wide},     {fb::isa::avx512, aes::narrow}};

std::string name_of(const testing::TestParamInfo<std::tuple<fb::isa, aes>>& way) {
  const char* const kinds[] = {"wide_", "narrow_", "software_"};
  return kinds[static_cast<int>(std::get<aes>(way.param))] + std::string(fb::name(std::get<fb::isa>(way.param)));
}

INSTANTIATE_TEST_SUITE_P(on, ars, testing::ValuesIn(ways), name_of);

// docs/reference/initialisation.md lists these. They are frozen.
TEST_P(ars, has_the_frozen_answers) {
  std::vector<std::uint16_t> draws(8);
  ASSERT_OK(fb::draws(draws, fb::stochastic{0}, ars7, path()));
  EXPECT_EQ(unpacked(draws), (patterns{0x61FF, 0xDACF, 0x98F3, 0xC457, 0x7EEB, 0x113C, 0x27F3, 0x101E}));
  ASSERT_OK(fb::draws(draws, fb::stochastic{1, 2, 24}, ars7, path()));
  EXPECT_EQ(unpacked(draws), (patterns{0x6059, 0xDD3D, 0x2334, 0x71B7, 0xCF2B, 0x9791, 0x5D39, 0x209C}));
}

TEST_P(ars, conversions_agree) {
  for_boxes([](scene& s, const fb::dims& shape, fb::stochastic dice, const fb::within& box) {
    const auto in = s.input<float>(shape, content::hostile);
    const auto brain = s.output<fb::bf16>(shape);
    const auto eight = s.output<fb::e4m3fn>(shape);
    const auto draws = s.output<std::uint16_t>(shape);
    ASSERT_AGREES(s, convert, in, brain, dice, ars7, box);
    ASSERT_AGREES(s, convert, in, eight, dice, ars7, box, fb::overflow::saturate);
    ASSERT_AGREES(s, draws, draws, dice, ars7, box);
  });
}

// Each half has its own counters, which wait while the other has its turn.
TEST_P(ars, runs_that_are_read_as_two_halves_agree) {
  for (std::int64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    scene s(path(), seed, false);
    const auto in = s.input<float>(2000 + s.below(2000), content::values);
    const auto brain = s.output<fb::bf16>(in.shape());
    const auto codes = s.output<std::int8_t>(in.shape());
    const fb::stochastic dice{s.random(), s.random(), s.random() << 3};
    ASSERT_AGREES_INLINED(s, convert, in, brain, dice, ars7);
    ASSERT_AGREES_INLINED(s, quantize, in, codes, fb::per_tensor{0.1, 3}, dice, ars7);
  }
}

// From fp32 to bf16, two rounds come from a table for each 256 blocks. Such a lap may end anywhere in a tile or a turn,
// and its end may carry into each higher byte of the block's number.
TEST_P(ars, laps_of_the_table_agree_wherever_they_end) {
  for (std::int64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    scene s(path(), seed, false);
    const auto in = s.input<float>(4160 + s.below(seed % 8 == 0 ? 6000 : 200), content::hostile);
    const auto brain = s.output<fb::bf16>(in.shape());
    const std::uint64_t carry = std::uint64_t{1} << 8 * (1 + seed % 4);
    const fb::stochastic dice{s.random(), s.random(), 8 * (3 * carry - static_cast<std::uint64_t>(seed))};
    ASSERT_AGREES_INLINED(s, convert, in, brain, dice, ars7);
    const fb::overflow rule = s.pick({fb::overflow::unchecked, fb::overflow::saturate, fb::overflow::error});
    ASSERT_AGREES(s, convert, in, brain, dice, ars7, rule);
    ASSERT_AGREES(s, convert, in, brain, dice, ars7, fb::non_finite::error);
  }
}

TEST_P(ars, long_runs_with_gaps_between_their_rows_agree) {
  scene s(path(), 1, false);
  const auto x = s.input<float>({40, 192}, content::values);
  const auto left_columns = fb::view(x.data(), {40, 128}, {192, 1});
  const auto brain = s.output<fb::bf16>(left_columns.shape());
  const fb::stochastic dice{3, 4, 40};
  ASSERT_AGREES_INLINED(s, convert, left_columns, brain, dice, ars7);
}

TEST_P(ars, rounding_to_bf16_in_place_agrees) {
  scene s(path(), 1, false);
  const auto x = s.input<float>(70000, content::hostile);
  std::vector<float> memory(x.size());
  std::memcpy(memory.data(), x.data(), memory.size() * sizeof(float));
  std::vector<fb::bf16> expected(memory.size()), found(memory.size());
  const fb::stochastic dice{3, 4, 40};
  ASSERT_OK(fb::reference::convert(x, expected, dice, ars7));
  auto* const brain = reinterpret_cast<fb::bf16*>(memory.data());
  ASSERT_OK(fb::convert(memory, fb::view(brain, memory.size()), dice, ars7, path()));
  std::memcpy(static_cast<void*>(found.data()), brain, found.size() * sizeof *brain);
  EXPECT_EQ(unpacked(found), unpacked(expected));
}

TEST_P(ars, quantizing_agrees) {
  for_boxes([](scene& s, const fb::dims& shape, fb::stochastic dice, const fb::within& box) {
    const auto in = s.input<float>(shape, content::values);
    const auto codes = s.output<std::int8_t>(shape);
    const auto out = s.output<float>(shape);
    const grouping by = blocks_of(s, shape, s.pick<std::int64_t>({32, 64, 100, 5000}));
    const auto scheme = fb::per_block(s.output<float>(by.count), by.axis, by.rows);
    ASSERT_AGREES(s, quantize_dynamic, in, codes, scheme, dice, ars7, box);
    ASSERT_AGREES(s, quantize, in, codes, scheme, dice, ars7, box);
    ASSERT_AGREES(s, fake_quantize<std::int8_t>, in, out, fb::per_tensor{0.1, 3}, dice, ars7, box);
  });
}

// A token's last stride overlaps the one before, so the kernel's own counters go back once in each token.
TEST_P(ars, tokens_that_end_inside_a_stride_agree) {
  for (const std::int64_t length : {72, 96, 120, 200, 1032}) {
    scene s(path(), length, false);
    const auto in = s.input<float>({5, length}, content::values);
    const auto codes = s.output<std::int8_t>(in.shape());
    const auto scheme = fb::per_block(s.output<float>(5), 1, length);
    const fb::stochastic dice{s.random(), s.random(), s.random() << 3};
    ASSERT_AGREES(s, quantize_dynamic, in, codes, scheme, dice, ars7);
  }
}

TEST_P(ars, updates_agree) {
  for_boxes([](scene& s, const fb::dims& shape, fb::stochastic dice, const fb::within& box) {
    const auto g = s.input<fb::bf16>(shape, content::values);
    const auto p = s.output<fb::bf16>(shape, content::hostile);
    const auto m = s.output<fb::bf16>(shape, content::values);
    const auto v = s.output<fb::bf16>(shape, content::scales);
    ASSERT_AGREES(s, add_scaled, g, p, 0.01, dice, ars7, box, fb::step{7});
    ASSERT_AGREES(s, adam_step, g, p, m, v, fb::adamw{}, fb::step{7}, dice, ars7, box);
  });
}

TEST_P(ars, every_mesh_gives_the_unsharded_bits) {
  constexpr std::int64_t rows = 7, columns = 2072;
  scene s(path(), 1);
  const auto x = s.input<float>({rows, columns}, content::values);
  const fb::stochastic dice{3, 4};
  std::vector<fb::bf16> whole(rows * columns);
  ASSERT_OK(fb::reference::convert(x, whole, dice, ars7));
  for (const fb::dims& mesh : {fb::dims{1, 1}, {7, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 37}, {8, 259}}) {
    std::vector<fb::bf16> joined(whole.size());
    for (std::int64_t rank = 0; rank < mesh[0] * mesh[1]; ++rank) {
      fb::shard piece;
      ASSERT_OK(fb::find_shard(x.shape(), mesh, {fb::placement::shard(0), fb::placement::shard(1)}, rank, piece));
      const auto part = [&](auto* data) {
        return fb::view(data, piece.shape, {columns, 1}, piece.offsets[0] * columns + piece.offsets[1]);
      };
      ASSERT_OK(fb::convert(part(x.data()), part(joined.data()), dice, ars7, fb::within(piece), path()));
    }
    EXPECT_EQ(unpacked(joined), unpacked(whole)) << mesh[0] << " x " << mesh[1];
  }
}

}  // namespace
}  // namespace ars_test
