// What the AVX2 and AVX-512 layers share. `FEWBITS_MM` and `FEWBITS_SI` name an intrinsic of the layer's width.

using raw_vector = decltype(vec::raw);

FEWBITS_INLINE vec words(decltype(floats(vec{})) v) { return {FEWBITS_SI(castps)(v)}; }
FEWBITS_INLINE vec load(const void* from) { return {FEWBITS_SI(loadu)(static_cast<const raw_vector*>(from))}; }
FEWBITS_INLINE void store(void* to, vec v) { FEWBITS_SI(storeu)(static_cast<raw_vector*>(to), v.raw); }

constexpr bool has_stores_past_cache = true;

// As an intrinsic, clang merges this with an ordinary store in the other branch and drops the hint.
FEWBITS_INLINE void store_past_cache(void* to, vec v) {
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*static_cast<raw_vector*>(to)) : "v"(v.raw));
}

FEWBITS_INLINE void store_block_past_cache(void* to, __m128i block) {
  __asm__("vmovntdq {%1, %0|%0, %1}" : "=m"(*static_cast<__m128i*>(to)) : "v"(block));
}

FEWBITS_INLINE void prefetch(u64 address) {
  _mm_prefetch(reinterpret_cast<const char*>(address), _MM_HINT_T0);  // NOLINT(performance-no-int-to-ptr)
}

template <class T>
FEWBITS_INLINE vec load_extended(const void* from) {
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = load_quarter(from);
    return vec{std::is_signed_v<T> ? FEWBITS_MM(cvtepi8_epi32)(bytes) : FEWBITS_MM(cvtepu8_epi32)(bytes)};
  } else {
    const auto halves = load_half(from);
    return vec{std::is_signed_v<T> ? FEWBITS_MM(cvtepi16_epi32)(halves) : FEWBITS_MM(cvtepu16_epi32)(halves)};
  }
}

FEWBITS_INLINE vec operator+(vec a, vec b) { return {FEWBITS_MM(add_epi32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator-(vec a, vec b) { return {FEWBITS_MM(sub_epi32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator*(vec a, vec b) { return {FEWBITS_MM(mullo_epi32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator&(vec a, vec b) { return {FEWBITS_SI(and)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator|(vec a, vec b) { return {FEWBITS_SI(or)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator^(vec a, vec b) { return {FEWBITS_SI(xor)(a.raw, b.raw)}; }
FEWBITS_INLINE vec operator<<(vec v, byte count) { return {FEWBITS_MM(slli_epi32)(v.raw, count)}; }
FEWBITS_INLINE vec operator>>(vec v, byte count) { return {FEWBITS_MM(srli_epi32)(v.raw, count)}; }
FEWBITS_INLINE vec shift_signed(vec v, byte count) { return {FEWBITS_MM(srai_epi32)(v.raw, count)}; }
FEWBITS_INLINE vec min_signed(vec a, vec b) { return {FEWBITS_MM(min_epi32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec max_signed(vec a, vec b) { return {FEWBITS_MM(max_epi32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec min_unsigned(vec a, vec b) { return {FEWBITS_MM(min_epu32)(a.raw, b.raw)}; }
FEWBITS_INLINE vec max_unsigned(vec a, vec b) { return {FEWBITS_MM(max_epu32)(a.raw, b.raw)}; }

template <class T>
FEWBITS_INLINE vec max_halves(vec a, vec b) {
  return vec{std::is_signed_v<T> ? FEWBITS_MM(max_epi16)(a.raw, b.raw) : FEWBITS_MM(max_epu16)(a.raw, b.raw)};
}

template <class T>
FEWBITS_INLINE vec min_bytes(vec a, vec b) {
  return vec{std::is_signed_v<T> ? FEWBITS_MM(min_epi8)(a.raw, b.raw) : FEWBITS_MM(min_epu8)(a.raw, b.raw)};
}

FEWBITS_INLINE vec max_bytes(vec a, vec b) { return {FEWBITS_MM(max_epi8)(a.raw, b.raw)}; }

FEWBITS_INLINE wide deal_in_blocks(vec a, vec b) {
  return {words(FEWBITS_MM(shuffle_ps)(floats(a), floats(b), 0x88)),
          words(FEWBITS_MM(shuffle_ps)(floats(a), floats(b), 0xDD))};
}

template <class T>
FEWBITS_INLINE vec pack(vec a, vec b) {
  return pairs_in_order(std::is_signed_v<T> ? FEWBITS_MM(packs_epi32)(a.raw, b.raw)
                                            : FEWBITS_MM(packus_epi32)(a.raw, b.raw));
}

template <class T>
FEWBITS_INLINE vec pack(const quad& q) {
  const raw_vector ab = FEWBITS_MM(packs_epi32)(q.a.raw, q.b.raw);
  const raw_vector cd = FEWBITS_MM(packs_epi32)(q.c.raw, q.d.raw);
  return words_in_order(std::is_signed_v<T> ? FEWBITS_MM(packs_epi16)(ab, cd) : FEWBITS_MM(packus_epi16)(ab, cd));
}

FEWBITS_INLINE vec pack_nibbles(vec a, vec b) {
  const raw_vector weights = splat(0x10011001).raw;
  return pairs_in_order(
      FEWBITS_MM(packus_epi16)(FEWBITS_MM(maddubs_epi16)(a.raw, weights), FEWBITS_MM(maddubs_epi16)(b.raw, weights)));
}

// One multiplication of halves lines the two fields up and adds them.
template <int Shift>
FEWBITS_INLINE vec pack_sums(const quad& q) {
  const raw_vector weights = splat(0x10000 | 1U << (Shift - 16)).raw;
  const auto both = [&](vec a, vec b) FEWBITS_HOT {
    const raw_vector sums =
        FEWBITS_MM(packs_epi32)(FEWBITS_MM(madd_epi16)(a.raw, weights), FEWBITS_MM(madd_epi16)(b.raw, weights));
    return vec{FEWBITS_MM(srli_epi16)(sums, Shift - 16)};
  };
  return words_in_order(FEWBITS_MM(packus_epi16)(both(q.a, q.b).raw, both(q.c, q.d).raw));
}

// Floating-point arithmetic is assembly, because compilers fuse, reorder and approximate the intrinsics under
// -ffast-math and -ffp-contract.

// Offered the choice of memory, clang would always spill.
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

FEWBITS_INLINE vec fgreater(vec a, vec b) { return fmax(a, b); }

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

/// Unlike `fmul`'s assembly, this lets clang take an operand from memory. Pinned, the product cannot be fused.
FEWBITS_INLINE vec fscale(vec a, vec b) { return pinned(words(FEWBITS_MM(mul_ps)(floats(a), floats(b)))); }

template <class T>
constexpr bool is_native = std::is_same_v<T, f16>;

template <class T>
FEWBITS_INLINE vec load_native(const void* from) {
  return pinned(words(FEWBITS_MM(cvtph_ps)(load_half(from))));
}

FEWBITS_INLINE vec to_float(vec v) { return words(FEWBITS_MM(cvtepi32_ps)(v.raw)); }

FEWBITS_INLINE vec to_single(wide w) { return pinned(from_halves(narrowed(w.first), narrowed(w.second))); }
FEWBITS_INLINE wide to_double(vec v) { return {pinned(widened(low_half(v))), pinned(widened(high_half(v)))}; }

#define FEWBITS_AES(name, block) name " {%[key], %" #block ", %" #block "|%" #block ", %" #block ", %[key]}\n\t"
#define FEWBITS_AES_2(name) FEWBITS_AES(name, 0) FEWBITS_AES(name, 1)
#define FEWBITS_AES_4(name) FEWBITS_AES_2(name) FEWBITS_AES(name, 2) FEWBITS_AES(name, 3)

// As assembly, AES needs no target region of its own. Only the first 16 registers have its 128-bit form.
// It is volatile, or the compiler might move it out of the branch that asks for the CPU. A statement is a round of
// several blocks, so that its key is loaded once, and g++ keeps the blocks in those registers.
template <bool IsWide, int Begin, int End>
FEWBITS_INLINE wide encrypt(const wide& blocks, const ars_keys& keys) {
  const auto key = [&](int round) FEWBITS_HOT { return splat_block(keys.halves[round]).raw; };
  const wide keyed = Begin == 0 ? wide{blocks.first ^ vec{key(0)}, blocks.second ^ vec{key(0)}} : blocks;
  if constexpr (IsWide) {
    constexpr int first_mixing = Begin == 0 ? 1 : Begin;
    constexpr int end_of_mixing = End == ars_key_count ? ars_rounds : End;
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
      for (int round = 1; round < ars_rounds; ++round) {
        __asm__ volatile(FEWBITS_AES_4("vaesenc")
                         : "+&x"(a), "+&x"(b), "+&x"(c), "+&x"(d)
                         : [key] "x"(load_block(keys.halves[round])));
      }
      __asm__ volatile(FEWBITS_AES_4("vaesenclast")
                       : "+&x"(a), "+&x"(b), "+&x"(c), "+&x"(d)
                       : [key] "x"(load_block(keys.halves[ars_rounds])));
    });
  }
}

#undef FEWBITS_AES
#undef FEWBITS_AES_2
#undef FEWBITS_AES_4
#undef FEWBITS_MM
#undef FEWBITS_SI
