#include "folder/in_parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace checkpoint {

void in_parallel(std::size_t count, unsigned threads, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next{0};
  std::mutex failing;
  std::size_t first_failed = count;
  std::exception_ptr failure;
  const auto take_work = [&] {
    for (std::size_t index = 0; (index = next++) < count;) {
      try {
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(failing);
        if (index < first_failed) failure = std::current_exception();
        first_failed = std::min(first_failed, index);
      }
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (helpers.size() + 1 < std::min<std::size_t>(threads, count)) helpers.emplace_back(take_work);
  } catch (const std::system_error&) {
    // Those that the system allowed will do.
  }
  take_work();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace checkpoint
