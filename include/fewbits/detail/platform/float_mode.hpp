// Puts the thread in IEEE 754's default mode for a scope: nearest, subnormals kept, no traps. The exception flags
// are put back afterwards, because kernels also compute on padding, and on values that they then discard.
#pragma once

#include "compiler.hpp"

#if FEWBITS_X86_TARGETS && !FEWBITS_GNU
#include <xmmintrin.h>
#elif !FEWBITS_X86_TARGETS && !(FEWBITS_GNU && defined(__aarch64__))
#include <cfenv>
#endif

namespace fewbits::detail {
namespace {

#if FEWBITS_X86_TARGETS

struct float_state {
  u32 mxcsr;
};

#if FEWBITS_GNU
FEWBITS_INLINE void read_mxcsr(u32& value) { __asm__ volatile("stmxcsr %0" : "=m"(value) : : "memory"); }
FEWBITS_INLINE void write_mxcsr(const u32& value) { __asm__ volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
#else
FEWBITS_INLINE void read_mxcsr(u32& value) { value = _mm_getcsr(); }
FEWBITS_INLINE void write_mxcsr(const u32& value) { _mm_setcsr(value); }
#endif

// Changing the mode is slow, so a caller who is already in the default one pays only for a read and for the flags.
FEWBITS_INLINE float_state enter_default_mode() {
  static constexpr u32 default_mode = 0x1F80;
  constexpr u32 flags = 0x3F;
  u32 saved;
  read_mxcsr(saved);
  if (FEWBITS_RARELY((saved & ~flags) != default_mode)) write_mxcsr(default_mode);
  return {saved};
}

// Reading the flags to see whether they changed would cost more than writing them.
FEWBITS_INLINE void restore(const float_state& saved) { write_mxcsr(saved.mxcsr); }

#elif FEWBITS_GNU && defined(__aarch64__)

struct float_state {
  u64 mode;
  u64 flags;
};

FEWBITS_INLINE float_state enter_default_mode() {
  float_state saved;
  __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.mode), "=r"(saved.flags) : : "memory");
  if (FEWBITS_RARELY(saved.mode != 0)) __asm__ volatile("msr fpcr, xzr" : : : "memory");
  return saved;
}

FEWBITS_INLINE void restore(const float_state& saved) {
  __asm__ volatile("msr fpsr, %0" : : "r"(saved.flags) : "memory");
  if (FEWBITS_RARELY(saved.mode != 0)) __asm__ volatile("msr fpcr, %0" : : "r"(saved.mode) : "memory");
}

#else

using float_state = std::fenv_t;

inline float_state enter_default_mode() {
  float_state saved{};
  std::fegetenv(&saved);
  std::fesetenv(FE_DFL_ENV);
#if FEWBITS_GNU && defined(__i386__)
  // The x87's 64-bit significands would round fp64 results twice.
  const u16 round_to_53_bits = 0x027F;
  __asm__ volatile("fldcw %0" : : "m"(round_to_53_bits) : "memory");
#endif
  return saved;
}

inline void restore(const float_state& saved) { std::fesetenv(&saved); }

#endif

class default_float_mode {
 public:
  FEWBITS_INLINE default_float_mode() : saved_(enter_default_mode()) {}
  FEWBITS_INLINE ~default_float_mode() { restore(saved_); }
  default_float_mode(const default_float_mode&) = delete;
  default_float_mode& operator=(const default_float_mode&) = delete;

 private:
  float_state saved_;
};

}  // namespace
}  // namespace fewbits::detail
