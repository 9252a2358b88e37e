// Compiles the file that `FEWBITS_FAMILY` names once for each target, inside that target's namespace.

// NOLINTBEGIN(readability-duplicate-include)
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 186  // loops that are empty for some template arguments
#endif

namespace fewbits::detail::scalar {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::scalar

#if FEWBITS_X86_TARGETS

#define FEWBITS_TARGET_NAME avx2
#define FEWBITS_FEATURES FEWBITS_AVX2
#include "x86_region.inc"

#define FEWBITS_TARGET_NAME avx512
#define FEWBITS_FEATURES FEWBITS_AVX512
#include "x86_region.inc"

#elif FEWBITS_NEON_TARGET

namespace fewbits::detail::neon {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::neon

#endif

#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diagnostic pop
#endif
// NOLINTEND(readability-duplicate-include)

#undef FEWBITS_FAMILY
