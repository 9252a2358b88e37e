// The operations of both x86 targets that g++ and clang cannot be trusted with as intrinsics.

// As an intrinsic, clang merges this with an ordinary store in the other branch and drops the hint.
FEWBITS_INLINE void store_non_temporal(void* to, vec v) {
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*static_cast<raw_vector*>(to)) : "v"(v.raw));
}

FEWBITS_INLINE void store_block_non_temporal(void* to, __m128i block) {
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*static_cast<__m128i*>(to)) : "v"(block));
}

// Floating-point arithmetic is assembly, because compilers fuse, reorder and approximate the intrinsics under
// -ffast-math and -ffp-contract.

// If the constraint allowed a memory operand, clang would always spill to use it.
#ifdef __clang__
#define FEWBITS_SOURCE "v"
#else
#define FEWBITS_SOURCE "vm"
#endif

#define FEWBITS_ARITHMETIC(name, instruction)                                                                      \
  FEWBITS_INLINE vec name(vec a, vec b) {                                                                          \
    __asm__(instruction "ps {%2, %1, %0|%0, %1, %2}" : "=v"(a.raw) : "v"(a.raw), FEWBITS_SOURCE(b.raw));           \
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

FEWBITS_INLINE vec flesser(vec a, vec b) {
  __asm__("vminps {%2, %1, %0|%0, %1, %2}" : "=v"(a.raw) : "v"(a.raw), FEWBITS_SOURCE(b.raw));
  return a;
}

#undef FEWBITS_ARITHMETIC
#undef FEWBITS_SOURCE

FEWBITS_INLINE vec fsqrt(vec v) {
  __asm__("vsqrtps {%1, %0|%0, %1}" : "=v"(v.raw) : "v"(v.raw));
  return v;
}

FEWBITS_INLINE vec to_integer(vec v) {
  __asm__("vcvtps2dq {%1, %0|%0, %1}" : "=v"(v.raw) : "v"(v.raw));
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

#define FEWBITS_AES(name, block) name " {%[key], %" #block ", %" #block "|%" #block ", %" #block ", %[key]}\n\t"
#define FEWBITS_AES_2(name) FEWBITS_AES(name, 0) FEWBITS_AES(name, 1)
#define FEWBITS_AES_4(name) FEWBITS_AES_2(name) FEWBITS_AES(name, 2) FEWBITS_AES(name, 3)

// As assembly, VAES needs no target region of its own. Only the first 16 registers have its 128-bit form. The
// statements are volatile, or the compiler might hoist them out of the branch that tests the CPU's features. Each does
// one round on several blocks, so that its key is loaded once, and g++ keeps the blocks in those registers.
template <bool IsWide, int Begin, int End>
FEWBITS_INLINE wide encrypt(const wide& blocks, const ars_keys& keys) {
  const auto key = [&](int round) FEWBITS_HOT { return splat_block(keys.halves[round]).raw; };
  const wide keyed = Begin == 0 ? wide{blocks.first ^ vec{key(0)}, blocks.second ^ vec{key(0)}} : blocks;
  constexpr int first_mixing = Begin == 0 ? 1 : Begin;
  constexpr int end_of_mixing = End == ars_key_count ? ars_rounds : End;
  if constexpr (IsWide) {
    auto x = keyed.first.raw, y = keyed.second.raw;
    FEWBITS_UNROLL
    for (int round = first_mixing; round < end_of_mixing; ++round)
      __asm__ volatile(FEWBITS_AES_2("vaesenc") : "+&v"(x), "+&v"(y) : [key] "v"(key(round)));
    if (End == ars_key_count)
      __asm__ volatile(FEWBITS_AES_2("vaesenclast") : "+&v"(x), "+&v"(y) : [key] "v"(key(ars_rounds)));
    return {{x}, {y}};
  } else {
    return change_blocks(keyed, [&](__m128i& a, __m128i& b, __m128i& c, __m128i& d) FEWBITS_HOT {
      FEWBITS_UNROLL
      for (int round = first_mixing; round < end_of_mixing; ++round) {
        __asm__ volatile(FEWBITS_AES_4("vaesenc")
                         : "+&x"(a), "+&x"(b), "+&x"(c), "+&x"(d)
                         : [key] "x"(load_block(keys.halves[round])));
      }
      if (End != ars_key_count) return;
      __asm__ volatile(FEWBITS_AES_4("vaesenclast")
                       : "+&x"(a), "+&x"(b), "+&x"(c), "+&x"(d)
                       : [key] "x"(load_block(keys.halves[ars_rounds])));
    });
  }
}

#undef FEWBITS_AES
#undef FEWBITS_AES_2
#undef FEWBITS_AES_4
