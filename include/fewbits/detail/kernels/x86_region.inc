// Compiles the file `FEWBITS_FAMILY` in the namespace `FEWBITS_TARGET_NAME`, with the instructions of
// `FEWBITS_FEATURES`.

#if defined(__clang__)
FEWBITS_PRAGMA(clang attribute push(FEWBITS_TARGET(FEWBITS_FEATURES), apply_to = function))
#elif defined(__GNUC__)
#pragma GCC push_options
FEWBITS_PRAGMA(GCC target(FEWBITS_FEATURES))
#endif

#if defined(__clang__) && defined(_MSC_VER)
// clang-cl parses a template's body at the end of the file, where the pragma no longer reaches its lambdas.
#undef FEWBITS_LAMBDA_TARGET
#define FEWBITS_LAMBDA_TARGET FEWBITS_TARGET(FEWBITS_FEATURES)
#endif

// Without assembly, arithmetic is intrinsics, which each compiler's pragmas keep strict.
#if !FEWBITS_GNU && defined(__clang__)
#pragma float_control(precise, on, push)
#pragma clang fp contract(off)
#elif !FEWBITS_GNU && defined(__GNUC__)
#pragma GCC optimize("no-fast-math", "fp-contract=off")
#elif !FEWBITS_GNU
#pragma float_control(precise, on, push)
#pragma fp_contract(off)
#endif

namespace fewbits::detail::FEWBITS_TARGET_NAME {
namespace {
#include FEWBITS_FAMILY
}  // namespace
}  // namespace fewbits::detail::FEWBITS_TARGET_NAME

#if defined(__clang__)
#if !FEWBITS_GNU
#pragma float_control(pop)
#endif
#pragma clang attribute pop
#elif defined(__GNUC__)
#pragma GCC pop_options
#else
#pragma float_control(pop)
// MSVC does not save this setting. These are the flags that have it on.
#if defined(_M_FP_FAST) || defined(_M_FP_CONTRACT) || (defined(_M_FP_PRECISE) && _MSC_VER < 1930)
#pragma fp_contract(on)
#endif
#endif

#undef FEWBITS_LAMBDA_TARGET
#define FEWBITS_LAMBDA_TARGET
#undef FEWBITS_FEATURES
#undef FEWBITS_TARGET_NAME
