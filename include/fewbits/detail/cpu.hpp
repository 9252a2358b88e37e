// Which vector extensions the CPU and the operating system support.
#pragma once

#include "compiler.hpp"

namespace fewbits::detail {
namespace {

struct cpu_features {
  bool neon;
  bool avx2;    // with FMA and F16C
  bool avx512;  // F, DQ, BW and VL
};

#if FEWBITS_X86_LAYERS

struct cpuid_leaf {
  u32 eax, ebx, ecx, edx;
};

inline cpuid_leaf read_cpuid(u32 leaf) {
  cpuid_leaf result{};
  __asm__ volatile("cpuid"
                   : "=a"(result.eax), "=b"(result.ebx), "=c"(result.ecx), "=d"(result.edx)
                   : "a"(leaf), "c"(0));
  return result;
}

inline bool has_all(u32 word, u32 wanted) { return (word & wanted) == wanted; }

inline cpu_features detect_cpu() {
  constexpr u32 fma_osxsave_avx_f16c = 1U << 12 | 7U << 27;
  constexpr u32 avx2 = 1U << 5;
  constexpr u32 avx512_f_dq_bw_vl = 3U << 16 | 3U << 30;
  constexpr u32 ymm_state = 0x06;
  constexpr u32 zmm_state = 0xE0;
  if (read_cpuid(0).eax < 7 || !has_all(read_cpuid(1).ecx, fma_osxsave_avx_f16c)) return {};
  u32 saved_state = 0;
  __asm__ volatile("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const u32 extensions = read_cpuid(7).ebx;
  if (!has_all(saved_state, ymm_state) || !has_all(extensions, avx2)) return {};
  return {false, true, has_all(saved_state, zmm_state) && has_all(extensions, avx512_f_dq_bw_vl)};
}

#else

inline cpu_features detect_cpu() { return {FEWBITS_NEON_LAYER != 0, false, false}; }

#endif

}  // namespace
}  // namespace fewbits::detail
