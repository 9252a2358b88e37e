#include "stack_depth.hpp"

#include <pthread.h>

#include <algorithm>
#include <climits>

#include "guarded.hpp"
#include "targets.hpp"

namespace {

/// Runs `call` on a stack that is filled with a known byte, and returns how far down it overwrote that byte.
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

}  // namespace

void expect_depths_under(std::size_t kibibytes, const std::vector<std::function<fb::status()>>& calls) {
  const std::size_t idle = depth_of([] {});
  for (const auto& call : calls) {
    // The first call makes the dynamic linker bind symbols, which takes stack too, so it is not measured.
    ASSERT_OK(call());
    fb::status outcome = fb::errc::overlap;
    const std::size_t depth = depth_of([&] { outcome = call(); }) - idle;
    EXPECT_LE(depth, kibibytes << 10) << "call " << &call - calls.data();
    ASSERT_OK(outcome);
  }
}
