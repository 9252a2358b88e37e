// The baseline of the compile-time target.
#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif
