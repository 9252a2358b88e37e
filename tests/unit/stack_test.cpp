// The deepest calls, on a thread with 64 KiB of stack.
#include <pthread.h>

#include <algorithm>
#include <climits>
#include <fewbits/fewbits.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/weights.hpp>
#include <functional>

#include "support/guarded.hpp"
#include "support/paths.hpp"

#ifdef __has_feature
#define HAS_SANITIZER (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER 1
#else
#define HAS_SANITIZER 0
#endif

namespace {

SUITE_ON_EACH_PATH(stack);

/// Runs `call` on a painted stack above a guard page, and returns how many bytes lost their paint.
std::size_t depth_of(std::function<void()> call) {
  constexpr unsigned char paint = 0xA5;
  // Some C libraries allow no thread so small a stack.
  const guarded_memory memory(std::max<std::size_t>(64 << 10, static_cast<std::size_t>(PTHREAD_STACK_MIN)));
  std::fill(memory.begin(), memory.end(), paint);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread{};
  EXPECT_EQ(pthread_attr_init(&attributes), 0);
  EXPECT_EQ(pthread_attr_setstack(&attributes, memory.begin(), static_cast<std::size_t>(memory.end() - memory.begin())),
            0);
  EXPECT_EQ(pthread_create(&thread, &attributes, start, &call), 0);
  EXPECT_EQ(pthread_join(thread, nullptr), 0);
  pthread_attr_destroy(&attributes);
  return static_cast<std::size_t>(
      memory.end() - std::find_if(memory.begin(), memory.end(), [](unsigned char next) { return next != paint; }));
}

TEST_P(stack, the_deepest_calls_take_under_48_KiB) {
#if HAS_SANITIZER || !defined(__OPTIMIZE__)
  GTEST_SKIP() << "the limit is for optimised builds without sanitizers";
#endif
  // Transposed, with tails, packed zero points, draws in a box, and tasks on the calling thread.
  constexpr std::int64_t rows = 301, columns = 403, groups = rows * 13;
  std::vector<float> x(rows * columns, 1), y(x), scales(groups, 1);
  std::vector<fb::bf16> p(x.size()), m(p), v(p);
  std::vector<std::int8_t> q(x.size()), r(q);
  std::vector<fb::int4x2> zero_points((groups + 1) / 2);
  std::vector<fb::range> ranges(columns);
  const auto transposed = [](auto& all) { return fb::view(all.data(), {rows, columns}, {1, rows}); };
  const auto blocks = fb::per_block(scales, zero_points, 1, 32);
  const auto channels = fb::per_channel(fb::view(scales.data(), columns), fb::view(zero_points.data(), columns), 1);
  const fb::stochastic dice{1};
  const fb::within box({rows, 2 * columns}, {0, 1});
  const fb::isa set = path();
  const fb::parallel here([](std::size_t count, fb::task task) {
    for (std::size_t i = 0; i < count; ++i) task(i);
  });
  fb::error_report report;
  const auto weights = fb::importance(fb::view(y.data(), columns));
  std::vector<fb::ggml::q4_k> encoded(2);
  const std::function<fb::status()> calls[] = {
      [&] { return fb::choose_qparams<fb::int4x2>(transposed(x), blocks, fb::search_scales, weights, set, here); },
      [&] { return fb::encode(fb::view(x.data(), 512), encoded, fb::importance(fb::view(y.data(), 512)), set, here); },
      [&] { return fb::quantize(transposed(x), q, blocks, dice, box, set, here); },
      [&] {
        return fb::quantize_dynamic(transposed(x), q, blocks, dice, box, fb::qrange{-8, 7}, set, here);
      },
      [&] {
        return fb::quantize_dynamic(fb::view(x.data(), {rows, columns}), transposed(q), channels, dice, box,
                                    fb::qrange{-8, 7}, set, here);
      },
      [&] { return fb::fake_quantize<std::int8_t>(transposed(x), y, blocks, dice, box, set, here); },
      [&] { return fb::requantize(transposed(q), r, blocks, channels, set, here); },
      [&] { return fb::measure_error<std::int8_t>(transposed(x), report, blocks, set, here); },
      [&] {
        return fb::measure_ranges(fb::view(x.data(), {rows, columns}), ranges, fb::by_channel{1}, fb::accumulate, set,
                                  here);
      },
      [&] { return fb::adam_step(transposed(x), p, m, v, fb::adamw{}, fb::step{1}, dice, box, set, here); },
      [&] {
        return fb::materialize(fb::defer({rows, columns}, fb::truncated_normal{}, 1), transposed(p), set, here);
      },
  };
  const std::size_t idle = depth_of([] {});
  for (const auto& call : calls) {
    // The first time binds symbols, which takes a stack of its own.
    ASSERT_OK(call());
    fb::status outcome = fb::errc::overlap;
    const std::size_t depth = depth_of([&] { outcome = call(); }) - idle;
    EXPECT_LE(depth, std::size_t{48} << 10) << "call " << &call - calls;
    ASSERT_OK(outcome);
  }
}

}  // namespace
