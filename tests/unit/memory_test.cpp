// No heap, 64-bit offsets, and non-temporal stores.
#include <atomic>
#include <cstdlib>
#include <fewbits/fewbits.hpp>

#include "support/guarded.hpp"
#include "support/patterns.hpp"
#include "support/targets.hpp"

namespace {
std::atomic<std::size_t> allocations{0};
}

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZER_OWNS_THE_HEAP
#endif
#endif

#if defined(__GLIBC__) && !defined(SANITIZER_OWNS_THE_HEAP) && !defined(__SANITIZE_ADDRESS__)
extern "C" void* __libc_malloc(std::size_t size);

// operator new comes here too. In a static link the C library's own wins, and the test is skipped.
extern "C" __attribute__((weak)) void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
#endif

namespace {

SUITE_ON_EACH_TARGET(memory);

TEST_P(memory, nothing_allocates) {
  const std::size_t at_start = allocations;
  std::vector<float> x(5000, 1), m(5000), v(5000), scales(100);
  std::vector<fb::bf16> h(5000);
  std::vector<std::int8_t> q(5000);
  std::vector<std::uint8_t> u(5000);
  if (allocations == at_start) GTEST_SKIP() << "this build cannot count allocations";
  const auto transposed = fb::view(x.data(), {50, 100}, {1, 50});
  const auto scheme = fb::per_channel(scales, 1);
  fb::error_report report;
  fb::shard piece;
  const std::size_t before = allocations;
  const fb::status outcomes[] = {
      fb::materialize(fb::defer({50, 100}, fb::truncated_normal{}, 1), transposed, target()),
      fb::convert(transposed, h, fb::stochastic{1}, target()),
      fb::quantize_dynamic(transposed, q, scheme, target()),
      fb::dequantize(q, transposed, scheme, target()),
      fb::measure_error(x, h, report, target()),
      fb::adam_step(x, h, m, v, fb::adamw{}, fb::step{1}, target()),
      fb::adam_step(x, h, fb::quantized_moments(q, u, fb::view(scales.data(), 60)), fb::adamw{}, fb::step{1},
                    fb::stochastic{1}, target()),
      fb::find_shard({8}, {2}, {fb::placement::shard(0)}, 1, piece),
      fb::reference::quantize_dynamic(transposed, q, scheme),
  };
  EXPECT_EQ(allocations, before);
  for (const fb::status outcome : outcomes) ASSERT_OK(outcome);
}

// The thorough suite has a tensor with as many elements.
TEST_P(memory, offsets_past_32_bits_reach_the_right_elements) {
  constexpr std::int64_t pitch = (std::int64_t{1} << 32) + 8;
  const guarded_memory sparse(pitch + 200);
  std::vector<float> x(400, 1);
  std::fill(x.begin() + 200, x.end(), 2);
  ASSERT_OK(fb::quantize(x, fb::view(sparse.begin(), {2, 200}, {pitch, 1}), fb::per_tensor{1.0}, target()));
  EXPECT_EQ(unpacked(sparse.begin(), 200), patterns(200, 1));
  EXPECT_EQ(unpacked(sparse.begin() + pitch, 200), patterns(200, 2));
}

/// Compares a call that moves over 16 MiB, into an unaligned output, with calls on its chunks.
template <class In, class Out, class Call>
void compare_with_chunks(Call call) {
  constexpr std::size_t chunk = 100000;
  const std::size_t count = (std::size_t{17} << 20) / (sizeof(In) + sizeof(Out)) + 3;
  std::vector<In> in(count);
  for (std::size_t i = 0; i < count; ++i) in[i] = from_bits<In>(i * 2654435761U);
  std::vector<Out> whole(count + 2);
  std::vector<Out> pieces(count + 2);
  ASSERT_OK(call(fb::view(in.data(), count), fb::view(&whole[1], count), 0));
  for (std::size_t i = 0; i < count; i += chunk) {
    const std::size_t length = std::min(chunk, count - i);
    ASSERT_OK(call(fb::view(&in[i], length), fb::view(&pieces[1 + i], length), i));
  }
  EXPECT_EQ(std::memcmp(whole.data(), pieces.data(), whole.size() * sizeof(Out)), 0);
}

TEST_P(memory, streamed_outputs_equal_those_made_in_chunks) {
  compare_with_chunks<std::int32_t, std::int64_t>(
      [](auto in, auto out, std::size_t) { return fb::widen(in, out, target()); });
  compare_with_chunks<float, fb::bf16>([](auto in, auto out, std::size_t start) {
    return fb::convert(in, out, fb::stochastic{1, 0, start}, target());
  });
  std::vector<float> scales(200000);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = static_cast<float>(i);
  compare_with_chunks<std::int8_t, float>([&](auto in, auto out, std::size_t start) {
    return fb::dequantize(in, out, fb::per_block(fb::view(&scales[start / 25], (in.size() + 24) / 25), 0, 25),
                          target());
  });
}

}  // namespace
