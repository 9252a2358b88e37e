#include "harness/stack_depth.hpp"

#include <pthread.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "harness/data.hpp"

namespace bench {
namespace {

// Runs on a painted stack, and finds the deepest byte that lost its paint.
std::size_t touched_bytes(call run) {
  constexpr unsigned char paint = 0xA5;
  static const buffer stack = allocate(std::size_t{1} << 20);
  unsigned char* const begin = stack.bytes.get();
  unsigned char* const end = begin + stack.size;
  std::fill(begin, end, paint);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, begin, stack.size);
  const auto start = [](void* function) -> void* {
    (*static_cast<call*>(function))();
    return nullptr;
  };
  pthread_t thread;
  const int error = pthread_create(&thread, &attributes, start, &run);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::runtime_error("cannot start a thread to measure the stack");
  pthread_join(thread, nullptr);
  return static_cast<std::size_t>(end - std::find_if(begin, end, [](unsigned char byte) { return byte != paint; }));
}

}  // namespace

std::size_t stack_depth(call run) {
  const std::size_t idle = touched_bytes([] {});
  return std::max(touched_bytes(std::move(run)), idle) - idle;
}

}  // namespace bench
