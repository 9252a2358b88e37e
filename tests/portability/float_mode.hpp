// The caller's floating-point mode, read and set without the library's help.
#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__SSE__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace checksum {

#if defined(__SSE__) || defined(_M_X64)
constexpr std::uint64_t flush_bits = 0x8040;                           // MXCSR's flush-to-zero and denormals-are-zero.
inline std::uint64_t read_control() { return _mm_getcsr() & ~0x3FU; }  // The low bits are flags, not mode.
inline void write_control(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 0x3080000;  // FPCR's flush-to-zero for fp32 and fp16, and default NaN.
inline std::uint64_t read_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
inline void write_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr std::uint64_t flush_bits = 0;  // x87, RISC-V and WebAssembly cannot flush.
inline std::uint64_t read_control() { return 0; }
inline void write_control(std::uint64_t /*bits*/) {}
#endif

struct rounding_direction {
  int value;
  const char* name;
};

#ifdef __wasm__
constexpr rounding_direction directions[] = {{FE_TONEAREST, "nearest"}};
#else
constexpr rounding_direction directions[] = {
    {FE_TONEAREST, "nearest"}, {FE_UPWARD, "up"}, {FE_DOWNWARD, "down"}, {FE_TOWARDZERO, "to zero"}};
#endif

/// Sets the rounding direction (an FE_ value) and the flushing of subnormals, and clears the flags.
/// False if the direction is refused.
inline bool set_float_mode(int direction, bool flush) {
  write_control(flush ? read_control() | flush_bits : read_control() & ~flush_bits);
  return std::fesetround(direction) == 0 && std::feclearexcept(FE_ALL_EXCEPT) == 0;
}

/// A number that changes if any part of the mode does, or any exception flag.
inline std::uint64_t float_mode() {
  return read_control() << 32 | static_cast<std::uint32_t>(std::fegetround() | std::fetestexcept(FE_ALL_EXCEPT));
}

}  // namespace checksum
