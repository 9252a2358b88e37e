// x86_assembly.inc for compilers without GNU assembly. The pragmas of x86_region.inc keep this arithmetic strict.

FEWBITS_INLINE void store_non_temporal(void* to, vec v) { FEWBITS_SI(stream)(static_cast<raw_vector*>(to), v.raw); }
FEWBITS_INLINE void store_block_non_temporal(void* to, __m128i block) {
  _mm_stream_si128(static_cast<__m128i*>(to), block);
}

#define FEWBITS_ARITHMETIC(name, intrinsic)                                                                 \
  FEWBITS_INLINE vec name(vec a, vec b) { return words(FEWBITS_MM(intrinsic##_ps)(floats(a), floats(b))); } \
  FEWBITS_INLINE wide name(wide a, wide b) {                                                                \
    return {{FEWBITS_SI(castpd)(FEWBITS_MM(intrinsic##_pd)(doubles(a.first), doubles(b.first)))},           \
            {FEWBITS_SI(castpd)(FEWBITS_MM(intrinsic##_pd)(doubles(a.second), doubles(b.second)))}};        \
  }

FEWBITS_ARITHMETIC(fadd, add)
FEWBITS_ARITHMETIC(fsub, sub)
FEWBITS_ARITHMETIC(fmul, mul)
FEWBITS_ARITHMETIC(fdiv, div)
FEWBITS_ARITHMETIC(fmax, max)

#undef FEWBITS_ARITHMETIC

FEWBITS_INLINE vec flesser(vec a, vec b) { return words(FEWBITS_MM(min_ps)(floats(a), floats(b))); }
FEWBITS_INLINE vec fsqrt(vec v) { return words(FEWBITS_MM(sqrt_ps)(floats(v))); }
FEWBITS_INLINE vec to_integer(vec v) { return {FEWBITS_MM(cvtps_epi32)(floats(v))}; }
FEWBITS_INLINE vec fmadd(vec a, vec b, vec c) { return words(FEWBITS_MM(fmadd_ps)(floats(a), floats(b), floats(c))); }
FEWBITS_INLINE vec pinned(vec v) { return v; }

FEWBITS_TARGET(FEWBITS_FEATURES ",vaes") inline void encrypt_round(vec& blocks, const vec& key, bool is_last) {
  blocks.raw =
      is_last ? FEWBITS_MM(aesenclast_epi128)(blocks.raw, key.raw) : FEWBITS_MM(aesenc_epi128)(blocks.raw, key.raw);
}

template <bool IsWide, int Begin, int End>
FEWBITS_INLINE wide encrypt(const wide& blocks, const ars_keys& given) {
  // Volatile, or the compiler might hoist the rounds out of the branch that tests the CPU's features.
  const ars_keys* const volatile address = &given;
  const ars_keys& keys = *address;
  const vec first_key = Begin == 0 ? splat_block(keys.halves[0]) : splat(0);
  wide state{blocks.first ^ first_key, blocks.second ^ first_key};
  if constexpr (IsWide) {
    for (int round = Begin == 0 ? 1 : Begin; round < End; ++round) {
      const vec key = splat_block(keys.halves[round]);
      encrypt_round(state.first, key, round == ars_rounds);
      encrypt_round(state.second, key, round == ars_rounds);
    }
    return state;
  } else {
    return change_blocks(state, [&](auto&... each) FEWBITS_HOT {
      for (int round = Begin == 0 ? 1 : Begin; round < End; ++round) {
        const __m128i key = load_block(keys.halves[round]);
        ((each = round == ars_rounds ? _mm_aesenclast_si128(each, key) : _mm_aesenc_si128(each, key)), ...);
      }
    });
  }
}
