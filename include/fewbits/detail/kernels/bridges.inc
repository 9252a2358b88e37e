// What runtime.hpp needs beside the usual kernels: the bridges that are no conversions, and one form for every spread.

inline void fetch_bytes(u64 address, i64 bytes) {
  for (i64 line = 0; line < bytes; line += cache_line) prefetch(address + static_cast<u64>(line));
}

template <class Code>
faults widen_codes(const run& work, const conversion& /*rule*/) {
  for_each_tile<Code, u32>(work, [](const byte* in, byte* out, i64 /*i*/)
                                     FEWBITS_HOT { store_codes<u32>(out, load_codes<Code>(in), false); });
  return 0;
}

template <class Out>
faults add_floats(const run& work, const conversion& /*rule*/) {
  for_each_tile<float, Out>(
      work, [](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT { add_tile<Out>(out, load_floats<float>(in)); });
  return 0;
}

/// Stores Adam's second moments as f16.
template <unsigned Features>
faults store_squares(const run& work, const conversion& /*rule*/) {
  for_each_nudged_tile<float, f16, Features>(work, [](const byte* in, byte* out, i64 /*i*/, wide nudges) FEWBITS_HOT {
    const quad squares = each([](vec x) FEWBITS_HOT { return kept_positive<f16>(x); }, load_floats<float>(in));
    store_results<f16, Features != 0>(out, squares, nudges, false);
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

using tile_converter = faults(const byte* in, byte* out, const u32* nudges, conversion);

/// Types of one size share this loop. `Sized` stands for them.
template <class Sized, unsigned Features>
FEWBITS_NOINLINE faults convert_tiles(const run& work, conversion rule, tile_converter* convert_tile) {
  faults found = 0;
  for_each_nudged_tile<double, Sized, Features>(work,
                                                [&](const byte* in, byte* out, i64 /*i*/, wide nudges) FEWBITS_HOT {
                                                  u32 words[tile];
                                                  if (Features != 0)
                                                    store_codes<u32>(bytes_of(words), one_to_a_lane(nudges), false);
                                                  found |= convert_tile(in, out, Features != 0 ? words : nullptr, rule);
                                                });
  return found;
}

/// `convert` from fp64 without its short path, for types that fp64 seldom goes to.
template <class Out, unsigned Features>
faults convert_by_whole_rule(const run& work, const conversion& rule) {
  using sized = std::conditional_t<format<Out>::bits == 4, uint4x2, unsigned_of<format<Out>::bits>>;
  return convert_tiles<sized, Features>(work, rule, convert_any<double, Out>);
}

template <coding_kernel* Kernel>
constexpr coding_kernels for_every_spread = {{Kernel, Kernel, Kernel}};

template <class In, class Code, unsigned Features>
constexpr const coding_kernels& any_quantizers =
    for_every_spread<quantize<In, Code, compiled<spread::any, false>, Features>>;

template <class Code, class Out>
constexpr const coding_kernels& any_dequantizers =
    for_every_spread<dequantize<Code, Out, compiled<spread::any, false>, false>>;
