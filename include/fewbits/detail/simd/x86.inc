// What the AVX2 and AVX-512 layers share. Floating-point arithmetic is assembly, because compilers fuse, reorder and
// approximate the intrinsics under -ffast-math and -ffp-contract.

// As an intrinsic, clang merges this with an ordinary store in the other branch and drops the hint.
FEWBITS_INLINE void stream(void* to, vec v) {
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*static_cast<decltype(v.raw)*>(to)) : "v"(v.raw));
}

inline void fence() { _mm_sfence(); }

FEWBITS_INLINE void prefetch(u64 address) {
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);  // NOLINT(performance-no-int-to-ptr)
}

#define FEWBITS_ARITHMETIC(name, instruction)                                                                      \
  FEWBITS_INLINE vec name(vec a, vec b) {                                                                          \
    __asm__(instruction "ps {%2, %1, %0|%0, %1, %2}" : "=v"(a.raw) : "v"(a.raw), "v"(b.raw));                      \
    return a;                                                                                                      \
  }                                                                                                                \
  FEWBITS_INLINE wide name(wide a, wide b) {                                                                       \
    __asm__(instruction "pd {%2, %1, %0|%0, %1, %2}" : "=v"(a.first.raw) : "v"(a.first.raw), "v"(b.first.raw));    \
    __asm__(instruction "pd {%2, %1, %0|%0, %1, %2}" : "=v"(a.second.raw) : "v"(a.second.raw), "v"(b.second.raw)); \
    return a;                                                                                                      \
  }

FEWBITS_ARITHMETIC(fadd, "vadd")
FEWBITS_ARITHMETIC(fsub, "vsub")
FEWBITS_ARITHMETIC(fmul, "vmul")
FEWBITS_ARITHMETIC(fdiv, "vdiv")
FEWBITS_ARITHMETIC(fmax, "vmax")

#undef FEWBITS_ARITHMETIC

FEWBITS_INLINE vec fsqrt(vec v) {
  __asm__("vsqrtps {%1, %0|%0, %1}" : "=v"(v.raw) : "v"(v.raw));
  return v;
}

FEWBITS_INLINE vec fmadd(vec a, vec b, vec c) {
  __asm__("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(c.raw) : "v"(a.raw), "v"(b.raw));
  return c;
}

/// Keeps the compiler from merging a conversion with its neighbours, or rewriting a shuffle into slower ones.
FEWBITS_INLINE vec pinned(vec v) {
  __asm__("" : "+v"(v.raw));
  return v;
}

template <class T>
constexpr bool is_native = std::is_same_v<T, f16>;
