// The intrinsics of the x86 targets, and the features that each target asks the compiler for.
#pragma once

#include <immintrin.h>

#include "../platform/compiler.hpp"

#if defined(__clang__) && defined(_MSC_VER)
// Before version 19, clang-cl declares only the intrinsics that its flags enable. These need each other, in order.
// clang-format off
#include <smmintrin.h>
#include <wmmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <vaesintrin.h>
// clang-format on
#endif

#if defined(_WIN64) && defined(__GNUC__) && !defined(__clang__)
// g++ puts vectors on Windows' 16-byte-aligned stack with moves that need 32 or 64 (GCC bug 54412). This has the
// assembler emit the unaligned forms, which are as fast.
__asm__(R"(
.ifndef .Lfewbits_unaligned_moves
.set .Lfewbits_unaligned_moves, 1
.irp size, , 32, 64
.macro vmovdqa\size operands:vararg
vmovdqu\size \operands
.endm
.endr
.irp type, s, d
.macro vmovap\type operands:vararg
vmovup\type \operands
.endm
.endr
.endif
)");
#endif

// A compiler never emits AES unasked, so a CPU without it is safe.
#define FEWBITS_AVX2 "aes,avx2,fma,f16c"

// These compilers can be told to leave 512-bit vectors out of AVX-512. Apple's clang 17 is LLVM's 19.
#if defined(__apple_build_version__) ? __clang_major__ >= 17 && __clang_major__ <= 21 \
: defined(__clang__)                 ? __clang_major__ >= 18 && __clang_major__ <= 21 \
                                     : __GNUC__ == 14 || __GNUC__ == 15
#define FEWBITS_AVX512 "aes,avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,evex512"
#else
#define FEWBITS_AVX512 "aes,avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#endif

namespace fewbits::detail {

#if defined(__GNUC__) || defined(__clang__)
using unaligned_128 = __m128i_u;
using unaligned_256 = __m256i_u;
#else
using unaligned_128 = __m128i;
using unaligned_256 = __m256i;
#endif

}  // namespace fewbits::detail
