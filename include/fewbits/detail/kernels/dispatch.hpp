// Compiles the kernels once for each instruction set, each in its own namespace and target region, and picks among
// them at run time.
#pragma once

#include <utility>

#include "../../isa.hpp"
#include "../element/distributions.hpp"
#include "../element/philox.hpp"
#include "../platform/strict.hpp"
#include "arguments.hpp"

#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
// nvcc warns of loops that are empty for some template arguments.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 186
#endif

namespace fewbits::detail::scalar {
namespace {
inline i64 keep_finite(recipe_kind, extremes, i64 count, const recipe_constants&, const parameters&);
#include "../simd/scalar.inc"
// The kernels need the layer above.
#include "all.inc"
#include "keep_finite.inc"
}  // namespace
}  // namespace fewbits::detail::scalar

#if FEWBITS_X86_LAYERS

#ifndef __clang__
// g++ 12 warns about its own intrinsics, which leave unused lanes undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <immintrin.h>

#if defined(_WIN64) && !defined(__clang__)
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

#ifdef __clang__
#define FEWBITS_OPEN_TARGET(features) \
  FEWBITS_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define FEWBITS_CLOSE_TARGET FEWBITS_PRAGMA(clang attribute pop)
#else
#define FEWBITS_OPEN_TARGET(features) FEWBITS_PRAGMA(GCC push_options) FEWBITS_PRAGMA(GCC target(features))
#define FEWBITS_CLOSE_TARGET FEWBITS_PRAGMA(GCC pop_options)
#endif

#define FEWBITS_AVX2 "avx2,fma,f16c"

// These compilers can be told to leave 512-bit vectors out of AVX-512. Apple's clang 17 is LLVM's 19.
#if defined(__apple_build_version__) ? __clang_major__ >= 17 && __clang_major__ <= 21 \
: defined(__clang__)                 ? __clang_major__ >= 18 && __clang_major__ <= 21 \
                                     : __GNUC__ == 14 || __GNUC__ == 15
#define FEWBITS_AVX512 "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,evex512"
#else
#define FEWBITS_AVX512 "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl"
#endif

// NOLINTBEGIN(readability-duplicate-include)
FEWBITS_OPEN_TARGET(FEWBITS_AVX2)
namespace fewbits::detail::avx2 {
namespace {
#include "../simd/avx2.inc"
// The kernels need the layer above.
#include "all.inc"
}  // namespace
}  // namespace fewbits::detail::avx2
FEWBITS_CLOSE_TARGET

FEWBITS_OPEN_TARGET(FEWBITS_AVX512)
namespace fewbits::detail::avx512 {
namespace {
#include "../simd/avx512.inc"
// The kernels need the layer above.
#include "all.inc"
}  // namespace
}  // namespace fewbits::detail::avx512
FEWBITS_CLOSE_TARGET
// NOLINTEND(readability-duplicate-include)

#ifndef __clang__
#pragma GCC diagnostic pop
#endif

/// The address of a kernel, or of a set of kernels, for the instruction set `set`, which must be supported.
#define FEWBITS_KERNEL(set, ...)                                             \
  ((set) == ::fewbits::isa::avx512 ? &::fewbits::detail::avx512::__VA_ARGS__ \
   : (set) == ::fewbits::isa::avx2 ? &::fewbits::detail::avx2::__VA_ARGS__   \
                                   : &::fewbits::detail::scalar::__VA_ARGS__)

/// The same, but null for the scalar layer.
#define FEWBITS_VECTOR_KERNEL(set, ...)                                      \
  ((set) == ::fewbits::isa::avx512 ? &::fewbits::detail::avx512::__VA_ARGS__ \
   : (set) == ::fewbits::isa::avx2 ? &::fewbits::detail::avx2::__VA_ARGS__   \
                                   : nullptr)

#elif FEWBITS_NEON_LAYER

#include <arm_neon.h>

namespace fewbits::detail::neon {
namespace {
#include "../simd/neon.inc"
// The kernels need the layer above.
#include "all.inc"  // NOLINT(readability-duplicate-include)
}  // namespace
}  // namespace fewbits::detail::neon

#define FEWBITS_KERNEL(set, ...) \
  ((set) == ::fewbits::isa::neon ? &::fewbits::detail::neon::__VA_ARGS__ : &::fewbits::detail::scalar::__VA_ARGS__)
#define FEWBITS_VECTOR_KERNEL(set, ...) \
  ((set) == ::fewbits::isa::neon ? &::fewbits::detail::neon::__VA_ARGS__ : nullptr)

#else

namespace fewbits::detail {
// g++ cannot take the address of a template's instance after a comma operator.
template <class Kernel>
static constexpr Kernel* only_kernel(isa /*set*/, Kernel* kernel) {
  return kernel;
}
}  // namespace fewbits::detail

#define FEWBITS_KERNEL(set, ...) ::fewbits::detail::only_kernel(set, &::fewbits::detail::scalar::__VA_ARGS__)
#define FEWBITS_VECTOR_KERNEL(set, ...) (static_cast<void>(set), nullptr)

#endif

#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diagnostic pop
#endif
