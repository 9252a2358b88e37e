// The kernels that only runtime.hpp needs: the staging casts that are not plain conversions, and quantize and
// dequantize kernels in one form that serves every `broadcast`.

inline void fetch_bytes(u64 address, i64 bytes) {
  for (i64 line = 0; line < bytes; line += cache_line) prefetch(address + static_cast<u64>(line));
}

template <class Code>
faults widen_codes(const span& work, const conversion& /*rule*/) {
  for_each_quad<Code, u32>(work, [](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
    store_codes<u32>(out, load_codes<Code>(in), /*non_temporal=*/false);
  });
  return 0;
}

template <class Out>
faults add_floats(const span& work, const conversion& /*rule*/) {
  for_each_quad<float, Out>(
      work, [](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT { add_quad<Out>(out, load_floats<float>(in)); });
  return 0;
}

/// Stores Adam's second moments as f16.
template <unsigned Features>
faults store_squares(const span& work, const conversion& /*rule*/) {
  for_each_dithered_quad<float, f16, Features>(
      work, [](const byte* in, byte* out, i64 /*i*/, wide dithers) FEWBITS_HOT {
        const quad squares = each([](vec x) FEWBITS_HOT { return kept_positive<f16>(x); }, load_floats<float>(in));
        store_results<f16, Features != 0>(out, squares, dithers, /*non_temporal=*/false);
      });
  return 0;
}

/// How many of `count` fp32 numbers have a magnitude above `limit`, and are not NaN. Zeros pad the last vector.
inline u64 count_beyond(const byte* in, i64 count, u32 limit) {
  vec found = splat(0);
  for (i64 i = 0; i < count; i += lanes) {
    const vec x = load(in + 4 * i);
    const vec size = select(is_nan(x), splat(0), magnitude(x));
    found = found + one_if(above(size, splat(limit)));
  }
  return sum_of_lanes(found);
}

using quad_converter = faults(const byte* in, byte* out, const u32* dithers, conversion);

/// All output types of one size share this loop, and `Sized` stands for them.
template <class Sized, unsigned Features>
FEWBITS_NOINLINE faults convert_quads(const span& work, conversion rule, quad_converter* convert_quad) {
  faults found = 0;
  for_each_dithered_quad<double, Sized, Features>(
      work, [&](const byte* in, byte* out, i64 /*i*/, wide dithers) FEWBITS_HOT {
        u32 words[quad_size];
        if (Features != 0) store_codes<u32>(bytes_of(words), widen_dither(dithers), /*non_temporal=*/false);
        found |= convert_quad(in, out, Features != 0 ? words : nullptr, rule);
      });
  return found;
}

/// `convert` from fp64 with every quad taking the fallback, `convert_any`. It is for types that fp64 seldom goes to.
template <class Out, unsigned Features>
faults convert_through_fp64(const span& work, const conversion& rule) {
  using sized = std::conditional_t<format<Out>::bits == 4, uint4x2, unsigned_of<format<Out>::bits>>;
  return convert_quads<sized, Features>(work, rule, convert_any<double, Out>);
}

template <coding_kernel* Kernel>
constexpr coding_kernels for_every_broadcast = {{Kernel, Kernel, Kernel}};

template <class In, class Code, unsigned Features>
constexpr const coding_kernels& any_quantizers =
    for_every_broadcast<quantize<In, Code, compiled<broadcast::any, /*IsUniform=*/false>, Features>>;

template <class Code, class Out>
constexpr const coding_kernels& any_dequantizers =
    for_every_broadcast<dequantize<Code, Out, compiled<broadcast::any, /*IsUniform=*/false>, /*Adds=*/false>>;
