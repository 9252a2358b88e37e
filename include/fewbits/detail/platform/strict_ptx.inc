// strict.hpp's operations in CUDA device code. An instruction that names its rounding is never contracted. The
// intrinsics would not do, because --use_fast_math makes them flush subnormals.

template <class T>
FEWBITS_ANYWHERE T opaque(T value) {
  return value;
}

/// nvcc would turn work on an fp32 pattern's sign into `neg.ftz` and the like, which flush subnormals.
FEWBITS_ANYWHERE u32 opaque_pattern(u32 pattern) {
  asm("" : "+r"(pattern));
  return pattern;
}

FEWBITS_ANYWHERE u64 opaque_pattern(u64 pattern) { return pattern; }

#define FEWBITS_OPERATION(name)                                  \
  FEWBITS_ANYWHERE float name(float a, float b) {                \
    asm(#name ".rn.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); \
    return a;                                                    \
  }                                                              \
  FEWBITS_ANYWHERE double name(double a, double b) {             \
    asm(#name ".rn.f64 %0, %1, %2;" : "=d"(a) : "d"(a), "d"(b)); \
    return a;                                                    \
  }

FEWBITS_OPERATION(add)
FEWBITS_OPERATION(sub)
FEWBITS_OPERATION(mul)
FEWBITS_OPERATION(div)

#undef FEWBITS_OPERATION

#define FEWBITS_OPERATION(name, instruction, Result, result_kind, Operand, operand_kind) \
  FEWBITS_ANYWHERE Result name(Operand value) {                                          \
    Result result;                                                                       \
    asm(instruction " %0, %1;" : result_kind(result) : operand_kind(value));             \
    return result;                                                                       \
  }

FEWBITS_OPERATION(to_single, "cvt.rn.f32.f64", float, "=f", double, "d")
FEWBITS_OPERATION(to_double, "cvt.f64.f32", double, "=d", float, "f")
FEWBITS_OPERATION(to_word, "cvt.rni.s32.f32", i32, "=r", float, "f")
FEWBITS_OPERATION(from_word, "cvt.rn.f32.s32", float, "=f", i32, "r")
FEWBITS_OPERATION(from_integer, "cvt.rn.f64.s64", double, "=d", i64, "l")
FEWBITS_OPERATION(sqrt, "sqrt.rn.f32", float, "=f", float, "f")
FEWBITS_OPERATION(sqrt, "sqrt.rn.f64", double, "=d", double, "d")

#undef FEWBITS_OPERATION

FEWBITS_ANYWHERE float fma(float a, float b, float c) {
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(a) : "f"(a), "f"(b), "f"(c));
  return a;
}
