// The kernels of error-compensated rounding. arguments.hpp explains the words.
//
// Each sum is one chain of fused multiply-adds, in the order of the steps. Storing it between tiles changes no bit.

/// The `column_rounder`. It has the arithmetic of `quantize` and `dequantize`, and leaves codes in 32-bit lanes.
template <class Code>
void round_column(const u32* corrected, const column_qparams& qparams, const code_rule& given, i64 rows, u32* weights,
                  u32* errors) {
  const code_rule rule = given;
  align_spills();
  for (i64 r = 0; r < rows; r += quad_size) {
    const quad x = load_words(corrected + r), factors = load_words(qparams.factors + r);
    const quad scales = load_words(qparams.scales + r);
    quad codes, values;
    if constexpr (is_mapped<Code>) {
      const auto zeros = [&]() FEWBITS_HOT {
        if constexpr (std::is_same_v<Code, mapped_code<i32, mapping::book>>) {
          return qparams.zeros;
        } else {
          return load_words(qparams.zeros + r);
        }
      }();
      quad unused;
      codes = mapper<Code>::template codes<feature::division>(x, factors, zeros, no_dither(), rule, unused);
      values = mapper<Code>::values(codes, scales, zeros);
    } else if constexpr (format<Code>::is_float) {
      // Under NVFP4 a reciprocal may be infinite, and 0 times that gets the code of 0.
      const auto code = [](vec v) FEWBITS_HOT {
        const vec size = encode_magnitude<Code, /*Stochastic=*/false>(v, v, /*saturates=*/true);
        return select(is_nan(v), splat(0), with_sign<Code>(size, v));
      };
      codes = each(code, over_scales<feature::division>(x, factors, rule));
      values = scaled(each([](vec v) FEWBITS_HOT { return decode<Code>(v); }, codes), scales, /*divides=*/false);
    } else {
      const quad zeros = load_words(qparams.zeros + r);
      const auto clamp = [&](vec v)
                             FEWBITS_HOT { return clamp_signed(v, splat_signed(rule.qmin), splat_signed(rule.qmax)); };
      const auto unbiased = [](vec zero)
                                FEWBITS_HOT { return zero + splat(is_small_integer<Code> ? integer_magic : 0); };
      codes = each(clamp,
                   integer_codes<Code, 0>(over_scales<feature::division>(x, factors, rule), zeros, no_dither(), rule));
      values = scaled(differences<Code>(codes, each(unbiased, zeros)), scales, /*divides=*/false);
    }
    store_words(errors + r, each([](vec q, vec w) FEWBITS_HOT { return fsub(q, w); }, values, load_words(weights + r)));
    store_words(weights + r, codes);
  }
}

/// How many steps' sums stay in registers, a quad each. A target of eight lanes has only 16 registers.
constexpr int held_steps = lanes == 8 ? 2 : 4;

/// Adds `errors[i] * tile[i][k]`, for `i` from `begin` to `end`, to a quad of each of `Steps` columns of sums.
template <int Steps>
FEWBITS_INLINE void add_products(u32* sums, const u32* errors, const u32* tile, i64 begin, i64 end) {
  quad held[Steps];
  FEWBITS_UNROLL
  for (int k = 0; k < Steps; ++k) held[k] = load_words(sums + k * slab_rows);
  FEWBITS_NO_UNROLL
  for (i64 i = begin; i < end; ++i) {
    const quad error = load_words(errors + i * slab_rows);
    FEWBITS_UNROLL
    for (int k = 0; k < Steps; ++k) {
      const vec u = splat(tile[i * tile_length + k]);
      held[k] = each([&](vec e, vec sum) FEWBITS_HOT { return fmadd(e, u, sum); }, error, held[k]);
    }
  }
  FEWBITS_UNROLL
  for (int k = 0; k < Steps; ++k) store_words(sums + k * slab_rows, held[k]);
}

/// The same for every row of a slab, and the first `depth` errors.
FEWBITS_NOINLINE inline void add_to_steps(u32* sums, const u32* errors, const u32* tile, i64 rows, i64 depth) {
  align_spills();
  for (i64 r = 0; r < rows; r += quad_size) add_products<held_steps>(sums + r, errors + r, tile, 0, depth);
}

inline void copy_tile(const byte* from, i64 pitch, u32* tile) {
  for (i64 i = 0; i < tile_length; ++i) {
    FEWBITS_UNROLL_4
    for (i64 k = 0; k < tile_length; k += lanes) store(tile + i * tile_length + k, load(from + i * pitch + 4 * k));
  }
}

inline void add_tile(const slab& work, const u32* tile, i64 first, next_tile next) {
  for (i64 j = 0; j < tile_length; j += held_steps) {
    // The hardware prefetcher cannot follow so many rows.
    for (i64 k = 0; k < held_steps; ++k, next.address += next.pitch) {
      FEWBITS_UNROLL
      for (u64 line = 0; line <= 4 * tile_length; line += cache_line) prefetch_outer(next.address + line);
    }
    add_to_steps(work.sums + (first + j) * slab_rows, work.errors, tile + j, work.rows, tile_length);
  }
}

inline bool take_steps(const slab& work, const u32* tile, i64 first, i64 count) {
  align_spills();
  bool is_finite = true;
  for (i64 j = 0; j < count; ++j) {
    u32* const sums = work.sums + (first + j) * slab_rows;
    const i64 added = align_down(j, held_steps);
    if (j == added) add_to_steps(sums, work.errors, tile + j, work.rows, added);
    const i64 place = work.order[first + j];
    u32* const weights = work.weights + place * slab_rows;
    // The errors are `q - w`, so that a sum of +0 is subtracted, which leaves a weight of -0 as it is.
    const auto correct = [&](vec w, vec sum)
                             FEWBITS_HOT { return fsub(w, fdiv(sum, splat(tile[j * tile_length + j]))); };
    for (i64 r = 0; r < work.rows; r += quad_size) {
      add_products<1>(sums + r, work.errors + r, tile + j, added, j);
      store_words(sums + r, each(correct, load_words(weights + r), load_words(sums + r)));
    }
    const i64 group = place / work.group_length * slab_rows;
    const u32* const zeros = work.book != nullptr ? work.book : work.zeros + group;
    u32* const errors = work.errors + j * slab_rows;
    work.round(sums, {work.factors + group, work.scales + group, zeros}, work.rule, work.rows, weights, errors);
    const auto larger = [](vec a, vec b) FEWBITS_HOT { return max_signed(magnitude(a), magnitude(b)); };
    for (i64 r = 0; r < work.rows; r += quad_size) {
      const quad sizes = each(larger, load_words(sums + r), load_words(errors + r));
      if (FEWBITS_RARELY(any_beyond(sizes, fp32_largest))) {
        store_words(sums + r, sizes);
        is_finite = false;
      }
    }
  }
  return is_finite;
}

constexpr sweep_kernels sweepers = {copy_tile, take_steps, add_tile};
