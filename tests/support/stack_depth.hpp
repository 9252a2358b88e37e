// How much stack calls take.
#pragma once

#include <fewbits/status.hpp>
#include <functional>
#include <vector>

#ifdef __has_feature
#define HAS_SANITIZER (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER 1
#else
#define HAS_SANITIZER 0
#endif

/// Makes each call on a thread with 64 KiB of stack. It must succeed, in at most `kibibytes`.
void expect_depths_under(std::size_t kibibytes, const std::vector<std::function<fewbits::status()>>& calls);
