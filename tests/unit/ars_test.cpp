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
    if (!fb::supported(target()) || (present_ & wanted) != wanted) GTEST_SKIP() << "this CPU or build cannot run it";
    usable_isas = static_cast<byte>((present_ & ~(aes_bit | wide_aes_bit)) | wanted);
  }

  void TearDown() override { fb::detail::usable_isas = static_cast<unsigned char>(present_); }

  static fb::isa target() { return std::get<fb::isa>(GetParam()); }

  /// Calls `body(t, shape, rng, box)`. Half of the trials have long rows that start on a block, whose draws
  /// the kernels make themselves.
  template <class Body>
  static void for_boxes(Body body) {
    for (std::int64_t seed = 0; seed < 36 && !HasFailure(); ++seed) {
      trial t(target(), seed, seed % 4 == 1);
      const bool is_on_blocks = seed % 2 == 0;
      const fb::dims shape = is_on_blocks
                                 ? fb::dims{1 + t.below(3), t.pick<std::int64_t>({64, 100, 512, 576, 1000, 1027})}
                                 : t.shape(1, 2500);
      fb::stochastic rng = t.pick_stochastic();
      if (is_on_blocks)
        rng.offset =
            t.pick<std::uint64_t>({0, t.random() << 3, (std::uint64_t{8} << 32) - 600, 0 - std::uint64_t{592}});
      const fb::within aligned({9, t.pick<std::int64_t>({shape[shape.size() - 1], 2048})}, {t.below(2) * 4, 0});
      body(t, shape, rng, is_on_blocks ? aligned : t.box(shape));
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
  ASSERT_OK(fb::draws(draws, fb::stochastic{0}, ars7, target()));
  EXPECT_EQ(unpacked(draws), (patterns{0x61FF, 0xDACF, 0x98F3, 0xC457, 0x7EEB, 0x113C, 0x27F3, 0x101E}));
  ASSERT_OK(fb::draws(draws, fb::stochastic{1, 2, 24}, ars7, target()));
  EXPECT_EQ(unpacked(draws), (patterns{0x6059, 0xDD3D, 0x2334, 0x71B7, 0xCF2B, 0x9791, 0x5D39, 0x209C}));
}

TEST_P(ars, conversions_agree) {
  for_boxes([](trial& t, const fb::dims& shape, fb::stochastic rng, const fb::within& box) {
    const auto in = t.input<float>(shape, content::specials);
    const auto brain = t.output<fb::bf16>(shape);
    const auto eight = t.output<fb::e4m3fn>(shape);
    const auto draws = t.output<std::uint16_t>(shape);
    ASSERT_AGREES(t, convert, in, brain, rng, ars7, box);
    ASSERT_AGREES(t, convert, in, eight, rng, ars7, box, fb::overflow::saturate);
    ASSERT_AGREES(t, draws, draws, rng, ars7, box);
  });
}

// In a two-stream read each stream has its own counters, which wait while the other has its turn.
TEST_P(ars, spans_that_are_read_as_two_streams_agree) {
  for (std::int64_t seed = 0; seed < 12 && !HasFailure(); ++seed) {
    trial t(target(), seed, false);
    const auto in = t.input<float>(2000 + t.below(2000), content::values);
    const auto brain = t.output<fb::bf16>(in.shape());
    const auto codes = t.output<std::int8_t>(in.shape());
    const fb::stochastic rng{t.random(), t.random(), t.random() << 3};
    ASSERT_AGREES_INLINED(t, convert, in, brain, rng, ars7);
    ASSERT_AGREES_INLINED(t, quantize, in, codes, fb::per_tensor{0.1, 3}, rng, ars7);
  }
}

// From fp32 to bf16, the first two rounds come from a table that serves 256 consecutive blocks, a "lap". A lap may end
// anywhere in a quad or in a stream's turn, and its end may carry into each higher byte of the block's number.
TEST_P(ars, laps_of_the_table_agree_wherever_they_end) {
  for (std::int64_t seed = 0; seed < 40 && !HasFailure(); ++seed) {
    trial t(target(), seed, false);
    const auto in = t.input<float>(4160 + t.below(seed % 8 == 0 ? 6000 : 200), content::specials);
    const auto brain = t.output<fb::bf16>(in.shape());
    const std::uint64_t carry = std::uint64_t{1} << 8 * (1 + seed % 4);
    const fb::stochastic rng{t.random(), t.random(), 8 * (3 * carry - static_cast<std::uint64_t>(seed))};
    ASSERT_AGREES_INLINED(t, convert, in, brain, rng, ars7);
    const fb::overflow rule = t.pick({fb::overflow::unchecked, fb::overflow::saturate, fb::overflow::error});
    ASSERT_AGREES(t, convert, in, brain, rng, ars7, rule);
    ASSERT_AGREES(t, convert, in, brain, rng, ars7, fb::non_finite::error);
  }
}

TEST_P(ars, long_spans_with_gaps_between_their_rows_agree) {
  trial t(target(), 1, false);
  const auto x = t.input<float>({40, 192}, content::values);
  const auto left_columns = fb::view(x.data(), {40, 128}, {192, 1});
  const auto brain = t.output<fb::bf16>(left_columns.shape());
  const fb::stochastic rng{3, 4, 40};
  ASSERT_AGREES_INLINED(t, convert, left_columns, brain, rng, ars7);
}

TEST_P(ars, rounding_to_bf16_in_place_agrees) {
  trial t(target(), 1, false);
  const auto x = t.input<float>(70000, content::specials);
  std::vector<float> memory(x.size());
  std::memcpy(memory.data(), x.data(), memory.size() * sizeof(float));
  std::vector<fb::bf16> expected(memory.size()), found(memory.size());
  const fb::stochastic rng{3, 4, 40};
  ASSERT_OK(fb::reference::convert(x, expected, rng, ars7));
  auto* const brain = reinterpret_cast<fb::bf16*>(memory.data());
  ASSERT_OK(fb::convert(memory, fb::view(brain, memory.size()), rng, ars7, target()));
  std::memcpy(static_cast<void*>(found.data()), brain, found.size() * sizeof *brain);
  EXPECT_EQ(unpacked(found), unpacked(expected));
}

TEST_P(ars, quantizing_agrees) {
  for_boxes([](trial& t, const fb::dims& shape, fb::stochastic rng, const fb::within& box) {
    const auto in = t.input<float>(shape, content::values);
    const auto codes = t.output<std::int8_t>(shape);
    const auto out = t.output<float>(shape);
    const grouping by = blocks_of(t, shape, t.pick<std::int64_t>({32, 64, 100, 5000}));
    const auto scheme = fb::per_block(t.output<float>(by.count), by.axis, by.rows);
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, rng, ars7, box);
    ASSERT_AGREES(t, quantize, in, codes, scheme, rng, ars7, box);
    ASSERT_AGREES(t, fake_quantize<std::int8_t>, in, out, fb::per_tensor{0.1, 3}, rng, ars7, box);
  });
}

// A token's last stride overlaps the one before, so the kernel's own counters go back once in each token.
TEST_P(ars, tokens_that_end_inside_a_stride_agree) {
  for (const std::int64_t length : {72, 96, 120, 200, 1032}) {
    trial t(target(), length, false);
    const auto in = t.input<float>({5, length}, content::values);
    const auto codes = t.output<std::int8_t>(in.shape());
    const auto scheme = fb::per_block(t.output<float>(5), 1, length);
    const fb::stochastic rng{t.random(), t.random(), t.random() << 3};
    ASSERT_AGREES(t, quantize_dynamic, in, codes, scheme, rng, ars7);
  }
}

TEST_P(ars, updates_agree) {
  for_boxes([](trial& t, const fb::dims& shape, fb::stochastic rng, const fb::within& box) {
    const auto g = t.input<fb::bf16>(shape, content::values);
    const auto p = t.output<fb::bf16>(shape, content::specials);
    const auto m = t.output<fb::bf16>(shape, content::values);
    const auto v = t.output<fb::bf16>(shape, content::scales);
    ASSERT_AGREES(t, add_scaled, g, p, 0.01, rng, ars7, box, fb::step{7});
    ASSERT_AGREES(t, adam_step, g, p, m, v, fb::adamw{}, fb::step{7}, rng, ars7, box);
  });
}

TEST_P(ars, every_mesh_gives_the_unsharded_bits) {
  constexpr std::int64_t rows = 7, columns = 2072;
  trial t(target(), 1);
  const auto x = t.input<float>({rows, columns}, content::values);
  const fb::stochastic rng{3, 4};
  std::vector<fb::bf16> whole(rows * columns);
  ASSERT_OK(fb::reference::convert(x, whole, rng, ars7));
  for (const fb::dims& mesh : {fb::dims{1, 1}, {7, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 37}, {8, 259}}) {
    std::vector<fb::bf16> joined(whole.size());
    for (std::int64_t rank = 0; rank < mesh[0] * mesh[1]; ++rank) {
      fb::shard piece;
      ASSERT_OK(fb::find_shard(x.shape(), mesh, {fb::placement::shard(0), fb::placement::shard(1)}, rank, piece));
      const auto part = [&](auto* data) {
        return fb::view(data, piece.shape, {columns, 1}, piece.offsets[0] * columns + piece.offsets[1]);
      };
      ASSERT_OK(fb::convert(part(x.data()), part(joined.data()), rng, ars7, fb::within(piece), target()));
    }
    EXPECT_EQ(unpacked(joined), unpacked(whole)) << mesh[0] << " x " << mesh[1];
  }
}

}  // namespace
}  // namespace ars_test
