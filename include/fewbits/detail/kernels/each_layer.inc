// Compiles the file `FEWBITS_FAMILY` over each layer, for kernels that not every program includes.

// NOLINTBEGIN(readability-duplicate-include)
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 186  // as in dispatch.hpp
#endif

namespace fewbits::detail::scalar {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::scalar

#if FEWBITS_X86_LAYERS

FEWBITS_OPEN_TARGET(FEWBITS_AVX2)
namespace fewbits::detail::avx2 {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::avx2
FEWBITS_CLOSE_TARGET

FEWBITS_OPEN_TARGET(FEWBITS_AVX512)
namespace fewbits::detail::avx512 {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::avx512
FEWBITS_CLOSE_TARGET

#elif FEWBITS_NEON_LAYER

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
