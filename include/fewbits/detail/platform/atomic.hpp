// The few atomic operations that the library needs, on plain bytes. They use builtins where possible, because
// std::atomic would leave weak symbols (see FEWBITS_MEMBER).
#pragma once

#include "compiler.hpp"

#if !FEWBITS_GNU
#include <atomic>
#if FEWBITS_X86_TARGETS
#include <xmmintrin.h>
#endif
#endif

namespace fewbits::detail {
namespace {

#if FEWBITS_GNU

FEWBITS_INLINE byte load_shared(const byte* from) { return __atomic_load_n(from, __ATOMIC_RELAXED); }

/// Stores `desired` if the byte still holds `expected`.
FEWBITS_INLINE bool replace_shared(byte& shared, byte expected, byte desired) {
  // With g++ 12 on RISC-V, the __atomic form would need -latomic.
  return __sync_bool_compare_and_swap(&shared, expected, desired);
}

#else

static_assert(sizeof(std::atomic<byte>) == 1);

inline byte load_shared(const byte* from) {
  return reinterpret_cast<const std::atomic<byte>*>(from)->load(std::memory_order_relaxed);
}

inline bool replace_shared(byte& shared, byte expected, byte desired) {
  return reinterpret_cast<std::atomic<byte>&>(shared).compare_exchange_strong(expected, desired);
}

#endif

/// Makes non-temporal stores visible to other threads.
FEWBITS_INLINE void fence_non_temporal() {
#if FEWBITS_X86_TARGETS && FEWBITS_GNU
  __asm__ volatile("sfence" : : : "memory");
#elif FEWBITS_X86_TARGETS
  _mm_sfence();
#endif
}

}  // namespace
}  // namespace fewbits::detail
