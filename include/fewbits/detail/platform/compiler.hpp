// Macros for what the compiler and the platform offer, and short names for integer types. Linkage rules are in
// docs/internals/architecture.md.
#pragma once

#include <cstddef>
#include <cstdint>

// Whether GNU attributes, builtins and inline assembly are available, as they are in clang-cl too. The tests define
// FEWBITS_WITHOUT_GNU to build the code for MSVC with other compilers.
#if !defined(FEWBITS_PORTABLE) && !defined(FEWBITS_WITHOUT_GNU) && (defined(__GNUC__) || defined(__clang__))
#define FEWBITS_GNU 1
#else
#define FEWBITS_GNU 0
#endif

// Whether the AVX2 and AVX-512 targets are compiled. ARM64EC defines the macros of x86-64, but runs on Arm.
#if !defined(FEWBITS_PORTABLE) && (defined(__x86_64__) || defined(_M_X64)) && !defined(_M_ARM64EC) && \
    !defined(__arm64ec__)
#define FEWBITS_X86_TARGETS 1
#else
#define FEWBITS_X86_TARGETS 0
#endif

#if FEWBITS_GNU && defined(__aarch64__) && defined(__ARM_NEON)
#define FEWBITS_NEON_TARGET 1
#else
#define FEWBITS_NEON_TARGET 0
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "fewbits: only little-endian targets are supported"
#endif

#define FEWBITS_PRAGMA(...) FEWBITS_EXPANDED_PRAGMA(__VA_ARGS__)
#define FEWBITS_EXPANDED_PRAGMA(...) _Pragma(#__VA_ARGS__)

// FEWBITS_MEMBER forces inlining for members of types that translation units share. Left out of line, such a member
// would be a weak symbol, and the linker could pick the copy from a file built for a newer CPU.
#if FEWBITS_GNU
#define FEWBITS_MEMBER __attribute__((always_inline)) inline
#define FEWBITS_NOINLINE __attribute__((noinline))
#define FEWBITS_COLD __attribute__((noinline, cold))
#define FEWBITS_LINE_ALIGNED __attribute__((noinline, aligned(64)))
#define FEWBITS_RARELY(condition) __builtin_expect(static_cast<bool>(condition), false)
#if defined(__CUDA_ARCH__)
#define FEWBITS_UNROLL_BY(count) FEWBITS_PRAGMA(unroll count)
#elif defined(__NVCC_DIAG_PRAGMA_SUPPORT__)
// nvcc warns that it does not know the pragma, which is meant for the host compiler.
#define FEWBITS_UNROLL_BY(count)                                                                  \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1675") FEWBITS_PRAGMA(GCC unroll count) \
      _Pragma("nv_diagnostic pop")
#else
#define FEWBITS_UNROLL_BY(count) FEWBITS_PRAGMA(GCC unroll count)
#endif
#define FEWBITS_UNROLL FEWBITS_UNROLL_BY(16)
#define FEWBITS_UNROLL_4 FEWBITS_UNROLL_BY(4)
#define FEWBITS_NO_UNROLL FEWBITS_UNROLL_BY(1)
#else
#if defined(_MSC_VER) && !defined(FEWBITS_PORTABLE)
#define FEWBITS_MEMBER __forceinline
#define FEWBITS_NOINLINE __declspec(noinline)
#else
#define FEWBITS_MEMBER inline
#define FEWBITS_NOINLINE
#endif
#define FEWBITS_COLD FEWBITS_NOINLINE
#define FEWBITS_LINE_ALIGNED FEWBITS_NOINLINE
#define FEWBITS_RARELY(condition) (condition)
#define FEWBITS_UNROLL
#define FEWBITS_UNROLL_4
#define FEWBITS_NO_UNROLL
#endif

// FEWBITS_INLINE (for functions) and FEWBITS_HOT (for lambdas) force the parts of a kernel inline. Unoptimised builds
// keep the calls, because inlining there only multiplies stack slots. Every lambda that handles a vector must be
// FEWBITS_HOT, because kernels/x86_region.inc gives it its instruction set by redefining FEWBITS_LAMBDA_TARGET.
#define FEWBITS_LAMBDA_TARGET
#if FEWBITS_GNU && defined(__OPTIMIZE__)
#define FEWBITS_HOT __attribute__((always_inline)) FEWBITS_LAMBDA_TARGET
#else
#define FEWBITS_HOT FEWBITS_LAMBDA_TARGET
#endif
#if FEWBITS_GNU
#define FEWBITS_INLINE FEWBITS_HOT inline
#else
#define FEWBITS_INLINE FEWBITS_MEMBER
#endif

// Lets one function use more instructions. MSVC lets any function use all of them.
#if defined(__GNUC__) || defined(__clang__)
#define FEWBITS_TARGET(features) __attribute__((target(features)))
#else
#define FEWBITS_TARGET(features)
#endif

// FEWBITS_ANYWHERE marks functions that CUDA device code may call too. Such code can read a constant array only if that
// is declared FEWBITS_TABLE.
#ifdef __CUDACC__
#define FEWBITS_HOST_DEVICE __host__ __device__
#else
#define FEWBITS_HOST_DEVICE
#endif
#ifdef __CUDA_ARCH__
#define FEWBITS_ANYWHERE __host__ __device__ __forceinline__
#define FEWBITS_TABLE __device__ constexpr
#else
#define FEWBITS_ANYWHERE FEWBITS_HOST_DEVICE FEWBITS_INLINE
#define FEWBITS_TABLE constexpr
#endif

// For a function whose result depends only on its arguments. On a CPU, the compiler can then hoist the call out of a
// loop.
#if FEWBITS_GNU && !defined(__CUDA_ARCH__)
#define FEWBITS_PURE FEWBITS_HOST_DEVICE __attribute__((noinline, const)) inline
#else
#define FEWBITS_PURE FEWBITS_ANYWHERE
#endif

// Whether a constant expression can read a float's bits.
#if !defined(FEWBITS_PORTABLE) && (defined(__clang__)  ? __clang_major__ >= 9 \
                                   : defined(__GNUC__) ? __GNUC__ >= 11       \
                                                       : defined(_MSC_VER) && _MSC_VER >= 1927)
#define FEWBITS_CONSTANT_BITS 1
#define FEWBITS_CONSTEXPR constexpr
#else
#define FEWBITS_CONSTANT_BITS 0
#define FEWBITS_CONSTEXPR
#endif

// States a precondition, which only the library's own tests check.
#ifdef FEWBITS_TESTING
#include <cassert>
#define FEWBITS_ASSERT(condition) assert(condition)
#else
#define FEWBITS_ASSERT(condition) static_cast<void>(0)
#endif

namespace fewbits::detail {

using byte = unsigned char;
using u16 = std::uint16_t;
using i32 = std::int32_t;
using u32 = std::uint32_t;
using i64 = std::int64_t;
using u64 = std::uint64_t;

constexpr i64 cache_line = 64;

}  // namespace fewbits::detail
