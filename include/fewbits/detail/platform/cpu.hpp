// Which vector extensions the CPU and the operating system support.
#pragma once

#include "basics.hpp"

#if FEWBITS_X86_TARGETS && defined(__APPLE__)
#include <sys/sysctl.h>
#elif FEWBITS_NEON_TARGET && defined(__linux__)
// Declared here, because <sys/auxv.h> would bring all of ELF's macros into users' files.
extern "C" unsigned long fewbits_auxiliary_value(unsigned long) __asm__("getauxval");
#endif

#if FEWBITS_X86_TARGETS && !FEWBITS_GNU
#include <immintrin.h>
#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif
#endif

namespace fewbits::detail {
namespace {

struct cpu_features {
  bool neon;
  bool avx2;    // with FMA and F16C
  bool avx512;  // F, DQ, BW and VL
  bool aes;
  bool wide_aes;  // AES on vectors of the full width: VAES on x86
};

#if FEWBITS_X86_TARGETS

struct cpuid_leaf {
  u32 eax, ebx, ecx, edx;
};

#if FEWBITS_GNU

inline cpuid_leaf read_cpuid(u32 leaf) {
  cpuid_leaf result{};
  __asm__ volatile("cpuid"
                   : "=a"(result.eax), "=b"(result.ebx), "=c"(result.ecx), "=d"(result.edx)
                   : "a"(leaf), "c"(0));
  return result;
}

/// XCR0, which says which registers the operating system saves.
inline u32 read_saved_state() {
  u32 saved_state = 0;
  __asm__ volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  return saved_state;
}

#else

inline cpuid_leaf read_cpuid(u32 leaf) {
#ifdef _MSC_VER
  int words[4] = {};
  __cpuidex(words, static_cast<int>(leaf), 0);
#else
  unsigned words[4] = {};
  __get_cpuid_count(leaf, 0, &words[0], &words[1], &words[2], &words[3]);
#endif
  return bit_cast<cpuid_leaf>(words);
}

FEWBITS_TARGET("xsave") inline u32 read_saved_state() { return static_cast<u32>(_xgetbv(0)); }

#endif

inline bool has_all(u32 word, u32 wanted) { return (word & wanted) == wanted; }

#ifdef __APPLE__

/// macOS enables the AVX-512 registers when a thread first uses them, so XCR0 shows them as off, and sysctl must be
/// asked. Before 12.2, which is Darwin 21.3, it loses the mask registers in a signal handler (Go's issue 49233).
inline bool saves_avx512_state(u32 /*saved_state*/) {
  int is_present = 0;
  char release[64] = {};
  std::size_t sizes[] = {sizeof is_present, sizeof release - 1};
  if (sysctlbyname("hw.optional.avx512f", &is_present, &sizes[0], nullptr, 0) != 0 ||
      sysctlbyname("kern.osrelease", release, &sizes[1], nullptr, 0) != 0) {
    return false;
  }
  const char* next = release;
  const auto read_number = [&next] {
    unsigned number = 0;
    for (; *next >= '0' && *next <= '9'; ++next) number = 10 * number + static_cast<unsigned>(*next - '0');
    if (*next == '.') ++next;
    return number;
  };
  const unsigned darwin = read_number();
  return is_present != 0 && (darwin > 21 || (darwin == 21 && read_number() >= 3));
}

#else

inline bool saves_avx512_state(u32 saved_state) {
  constexpr u32 masks_and_zmm = 0xE0;
  return has_all(saved_state, masks_and_zmm);
}

#endif

inline cpu_features detect_cpu() {
  constexpr u32 fma_osxsave_avx_f16c = 1U << 12 | 7U << 27;
  constexpr u32 avx2 = 1U << 5;
  constexpr u32 avx512_f_dq_bw_vl = 3U << 16 | 3U << 30;
  constexpr u32 ymm_state = 0x06;
  constexpr u32 aes = 1U << 25;
  constexpr u32 vaes = 1U << 9;
  const u32 basics = read_cpuid(1).ecx;
  if (read_cpuid(0).eax < 7 || !has_all(basics, fma_osxsave_avx_f16c)) return {};
  const u32 saved_state = read_saved_state();
  const cpuid_leaf extensions = read_cpuid(7);
  if (!has_all(saved_state, ymm_state) || !has_all(extensions.ebx, avx2)) return {};
  const bool has_aes = has_all(basics, aes);
  return {/*neon=*/false, /*avx2=*/true,
          /*avx512=*/has_all(extensions.ebx, avx512_f_dq_bw_vl) && saves_avx512_state(saved_state), /*aes=*/has_aes,
          /*wide_aes=*/has_aes && has_all(extensions.ecx, vaes)};
}

#elif FEWBITS_NEON_TARGET

inline cpu_features detect_cpu() {
#ifdef __linux__
  constexpr unsigned long hardware_capabilities = 16;
  constexpr unsigned long aes = 1U << 3;
  const bool has_aes = (fewbits_auxiliary_value(hardware_capabilities) & aes) != 0;
#elif defined(__ARM_FEATURE_AES) || defined(__ARM_FEATURE_CRYPTO)
  const bool has_aes = true;
#else
  const bool has_aes = false;
#endif
  return {/*neon=*/true, /*avx2=*/false, /*avx512=*/false, /*aes=*/has_aes, /*wide_aes=*/has_aes};
}

#else

inline cpu_features detect_cpu() { return {}; }

#endif

}  // namespace
}  // namespace fewbits::detail
