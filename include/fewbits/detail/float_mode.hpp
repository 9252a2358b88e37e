// Puts the thread in IEEE 754's default mode for a scope: nearest, subnormals kept, no traps.
#pragma once

#include "compiler.hpp"

#if !FEWBITS_GNU || !(defined(__x86_64__) || defined(__aarch64__))
#include <cfenv>
#endif

namespace fewbits::detail {
namespace {

#if FEWBITS_GNU && (defined(__x86_64__) || defined(__aarch64__))

#ifdef __x86_64__
using control_word = u32;
constexpr control_word default_control = 0x1F80;
constexpr control_word exception_flags = 0x3F;

FEWBITS_INLINE control_word read_control() {
  control_word word;
  __asm__ volatile("stmxcsr %0" : "=m"(word) : : "memory");
  return word;
}

FEWBITS_INLINE void write_control(control_word word) { __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory"); }
#else
using control_word = u64;
constexpr control_word default_control = 0;
constexpr control_word exception_flags = 0;

FEWBITS_INLINE control_word read_control() {
  control_word word;
  __asm__ volatile("mrs %0, fpcr" : "=r"(word) : : "memory");
  return word;
}

FEWBITS_INLINE void write_control(control_word word) { __asm__ volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#endif

// Writing the control register is slow, so a caller who is already in the default mode pays only for a read.
class default_float_mode {
 public:
  FEWBITS_INLINE default_float_mode() : saved_(read_control()) {
    if (FEWBITS_RARELY(differs())) write_control(default_control);
  }
  FEWBITS_INLINE ~default_float_mode() {
    if (FEWBITS_RARELY(differs())) write_control(saved_);
  }
  default_float_mode(const default_float_mode&) = delete;
  default_float_mode& operator=(const default_float_mode&) = delete;

 private:
  [[nodiscard]] FEWBITS_INLINE bool differs() const { return (saved_ & ~exception_flags) != default_control; }

  control_word saved_;
};

#else

class default_float_mode {
 public:
  default_float_mode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
#if FEWBITS_GNU && defined(__i386__)
    // The x87's 64-bit significands would round fp64 results twice.
    const u16 round_to_53_bits = 0x027F;
    __asm__ volatile("fldcw %0" : : "m"(round_to_53_bits) : "memory");
#endif
  }
  ~default_float_mode() { std::fesetenv(&saved_); }
  default_float_mode(const default_float_mode&) = delete;
  default_float_mode& operator=(const default_float_mode&) = delete;

 private:
  std::fenv_t saved_{};
};

#endif

}  // namespace
}  // namespace fewbits::detail
