// Compiles the core kernels once for each target (instruction set), each in its own namespace and with its own compiler
// features. `FEWBITS_KERNEL` picks among the copies at run time.
#pragma once

#include <utility>

#include "../../isa.hpp"
#include "../element/philox.hpp"
#include "../platform/strict.hpp"
#include "../traits/distributions.hpp"
#include "arguments.hpp"
#include "byte_tables.hpp"
#include "moment_batch.hpp"

#if FEWBITS_X86_TARGETS && defined(__GNUC__) && !defined(__clang__)
// g++ 12 warns about its own intrinsics, which leave unused lanes undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

namespace fewbits::detail::scalar {
namespace {
#include "../simd/scalar.inc"
inline i64 keep_finite(recipe_kind, minmax_arrays, i64 count, const recipe_constants&, const parameters&);
}  // namespace
}  // namespace fewbits::detail::scalar

#if FEWBITS_X86_TARGETS

#include "../simd/x86_headers.hpp"

#define FEWBITS_FAMILY "../simd/avx2.inc"
#define FEWBITS_TARGET_NAME avx2
#define FEWBITS_FEATURES FEWBITS_AVX2
#include "x86_region.inc"
#undef FEWBITS_FAMILY

#define FEWBITS_FAMILY "../simd/avx512.inc"
#define FEWBITS_TARGET_NAME avx512
#define FEWBITS_FEATURES FEWBITS_AVX512
#include "x86_region.inc"  // NOLINT(readability-duplicate-include)
#undef FEWBITS_FAMILY

#elif FEWBITS_NEON_TARGET

#include <arm_neon.h>

namespace fewbits::detail::neon {
namespace {
#include "../simd/neon.inc"
}  // namespace
}  // namespace fewbits::detail::neon

#endif

#define FEWBITS_FAMILY "all.inc"
#include "each_target.inc"

namespace fewbits::detail::scalar {
namespace {
#include "keep_finite.inc"
}  // namespace
}  // namespace fewbits::detail::scalar

#if FEWBITS_X86_TARGETS && defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

#if FEWBITS_X86_TARGETS

/// The address of a kernel, or of a set of kernels, for the instruction set `target`, which must be supported.
#define FEWBITS_KERNEL(target, ...)                                             \
  ((target) == ::fewbits::isa::avx512 ? &::fewbits::detail::avx512::__VA_ARGS__ \
   : (target) == ::fewbits::isa::avx2 ? &::fewbits::detail::avx2::__VA_ARGS__   \
                                      : &::fewbits::detail::scalar::__VA_ARGS__)

/// The same, but null for the scalar target.
#define FEWBITS_VECTOR_KERNEL(target, ...)                                      \
  ((target) == ::fewbits::isa::avx512 ? &::fewbits::detail::avx512::__VA_ARGS__ \
   : (target) == ::fewbits::isa::avx2 ? &::fewbits::detail::avx2::__VA_ARGS__   \
                                      : nullptr)

#elif FEWBITS_NEON_TARGET

#define FEWBITS_KERNEL(target, ...) \
  ((target) == ::fewbits::isa::neon ? &::fewbits::detail::neon::__VA_ARGS__ : &::fewbits::detail::scalar::__VA_ARGS__)
#define FEWBITS_VECTOR_KERNEL(target, ...) \
  ((target) == ::fewbits::isa::neon ? &::fewbits::detail::neon::__VA_ARGS__ : nullptr)

#else

namespace fewbits::detail {
// g++ cannot take the address of a template's instance after a comma operator.
template <class Kernel>
static constexpr Kernel* only_kernel(isa /*target*/, Kernel* kernel) {
  return kernel;
}
}  // namespace fewbits::detail

#define FEWBITS_KERNEL(target, ...) ::fewbits::detail::only_kernel(target, &::fewbits::detail::scalar::__VA_ARGS__)
#define FEWBITS_VECTOR_KERNEL(target, ...) (static_cast<void>(target), nullptr)

#endif
