// Instruction sets: which ones can run here, and which one does.
#pragma once

#include <cstdlib>

#include "detail/platform/atomic.hpp"
#include "detail/platform/cpu.hpp"
#include "status.hpp"

namespace fewbits {

/// As an option, forces one instruction set. They all give the same bits.
enum class isa { scalar, neon, avx2, avx512 };

/// The spelling that `FEWBITS_ISA` takes.
static constexpr const char* name(isa set) {
  switch (set) {
    case isa::scalar: return "scalar";
    case isa::neon: return "neon";
    case isa::avx2: return "avx2";
    case isa::avx512: return "avx512";
  }
  return "unknown";
}

namespace detail {

// One bit for each usable instruction set, and for AES; 0 until the first call. Files built without SIMD targets have
// their own.
#if FEWBITS_GNU && !defined(_WIN32)
__attribute__((visibility("hidden"))) inline byte usable_isas = 0;
#elif FEWBITS_GNU
inline byte usable_isas = 0;
#else
static byte usable_isas = 0;
#endif

namespace {

constexpr unsigned isa_count = 4;
constexpr unsigned unknown_cap_bit = 1U << isa_count;
constexpr unsigned aes_bit = 2U << isa_count;
constexpr unsigned wide_aes_bit = 4U << isa_count;

inline bool is_expanded(const char* text, const char* lower_case) {
  for (; *lower_case != 0; ++text, ++lower_case) {
    if (*text != *lower_case && (*lower_case < 'a' || *text != *lower_case - 'a' + 'A')) return false;
  }
  return *text == 0;
}

FEWBITS_NOINLINE inline byte find_usable_isas() {
  const cpu_features cpu = detect_cpu();
  const unsigned present = 1U | (cpu.neon ? 2U : 0U) | (cpu.avx2 ? 4U : 0U) | (cpu.avx512 ? 8U : 0U) |
                           (cpu.aes ? aes_bit : 0U) | (cpu.wide_aes ? wide_aes_bit : 0U);
  const char* cap = std::getenv("FEWBITS_ISA");
  if (cap == nullptr || *cap == 0) return static_cast<byte>(present);
  FEWBITS_NO_UNROLL
  for (unsigned i = 0; i < isa_count; ++i) {
    if (is_expanded(cap, name(static_cast<isa>(i))))
      return static_cast<byte>(present & (((2U << i) - 1) | aes_bit | wide_aes_bit));
  }
  return static_cast<byte>(present | unknown_cap_bit);
}

FEWBITS_INLINE unsigned usable_isa_bits() {
  byte bits = load_shared(&usable_isas);
  if (FEWBITS_RARELY(bits == 0)) {
    // Concurrent first calls all find the same answer.
    bits = find_usable_isas();
    replace_shared(usable_isas, 0, bits);
  }
  return bits;
}

}  // namespace
}  // namespace detail

/// Whether this build has `set`, the CPU runs it, and the environment variable `FEWBITS_ISA` allows it. The variable
/// is read once, and caps the order scalar, neon, avx2, avx512.
static inline bool supported(isa set) {
  const auto index = static_cast<unsigned>(set);
  return index < detail::isa_count && (detail::usable_isa_bits() >> index & 1U) != 0;
}

/// The instruction set that operations use unless told otherwise: the widest supported one.
static inline isa active_isa() {
  const unsigned bits = detail::usable_isa_bits();
  if ((bits & 8U) != 0) return isa::avx512;
  if ((bits & 4U) != 0) return isa::avx2;
  return (bits & 2U) != 0 ? isa::neon : isa::scalar;
}

/// `errc::unknown_isa` if `FEWBITS_ISA` is set to something that names no instruction set. Operations ignore such a
/// value, since it cannot change their results.
static inline status check_environment() {
  return (detail::usable_isa_bits() & detail::unknown_cap_bit) != 0 ? errc::unknown_isa : errc::ok;
}

}  // namespace fewbits
