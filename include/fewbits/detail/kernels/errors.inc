// Sums of squares for the error report, in fp64.

/// The sums of `lanes` slots of `error_sums`, where element `i` adds to slot `i % max_lanes`.
struct slot_sums {
  wide noise, signal, largest;
};

FEWBITS_INLINE slot_sums load_sums(const error_sums& sums, i64 slot) {
  return {load_wide(sums.noise + slot), load_wide(sums.signal + slot), load_wide(sums.largest + slot)};
}

FEWBITS_INLINE void store_sums(error_sums& sums, i64 slot, const slot_sums& held) {
  store_wide(sums.noise + slot, held.noise);
  store_wide(sums.signal + slot, held.signal);
  store_wide(sums.largest + slot, held.largest);
}

/// `|a - b|`.
FEWBITS_INLINE wide distance(wide a, wide b) {
  static constexpr u64 unsigned_parts[max_lanes / 2] = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX,
                                                        INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
  const wide difference = fsub(a, b);
  return {lanes == 1 ? difference.first : difference.first & load(unsigned_parts),
          lanes == 1 ? magnitude(difference.second) : difference.second & load(unsigned_parts)};
}

FEWBITS_INLINE slot_sums with_error(const slot_sums& held, wide x, wide error) {
  return {fadd(held.noise, fmul(error, error)), fadd(held.signal, fmul(x, x)), fmax(held.largest, error)};
}

FEWBITS_INLINE bool is_finite(const slot_sums& held) {
  return !any(above(magnitude(high_words(held.noise)), splat(fp64_infinity_high - 1)));
}

/// Adds the elements of the `lanes` slots from `slot`. If it `Filters`, it leaves out those whose exact value is not
/// finite. Otherwise it changes nothing and returns false if a sum is not finite.
template <class Exact, class Approximate, bool Filters>
FEWBITS_INLINE bool add_to_slots(const byte* exact, const byte* approximate, i64 slot, i64 count, error_sums& sums) {
  const vec top = splat(fp64_infinity_high);
  slot_sums held = load_sums(sums, slot);
  for (i64 i = slot; i < count; i += max_lanes) {
    wide x = load_double<Exact>(exact + bytes_for<Exact>(i));
    wide error = distance(x, load_double<Approximate>(approximate + bytes_for<Approximate>(i)));
    if constexpr (Filters) {
      const mask counts = above(top, magnitude(high_words(x)));
      sums.left_out += lanes - sum_of_lanes(one_if(counts));
      x = select(counts, x, splat_wide(0));
      error = select(counts, select(above(top, high_words(error)), error, join(splat(0), top)), splat_wide(0));
    }
    held = with_error(held, x, error);
  }
  if (!Filters && !is_finite(held)) return false;
  store_sums(sums, slot, held);
  return true;
}

/// Adds `count` elements to `sums`, leaving out those whose exact value is not finite.
template <class Exact, class Approximate>
void add_errors(const byte* exact, const byte* approximate, i64 count, error_sums& sums) {
  align_spills();
  // Each part is read once for each vector of slots, so it must stay in L1.
  constexpr i64 part = 1024;
  for (; count > 0; count -= part) {
    const i64 length = lesser(count, part);
    for (i64 slot = 0; slot < max_lanes; slot += lanes) {
      if (FEWBITS_RARELY(
              (!add_to_slots<Exact, Approximate, /*Filters=*/false>(exact, approximate, slot, length, sums)))) {
        add_to_slots<Exact, Approximate, /*Filters=*/true>(exact, approximate, slot, length, sums);
      }
    }
    exact += bytes_for<Exact>(length);
    approximate += bytes_for<Approximate>(length);
  }
}

/// The `round_trip_kernel`: quantizes and dequantizes in registers, and sums the errors.
template <class In, class Code, unsigned Features, bool IsUniform>
bool measure_error(const byte* in, i64 count, const span_qparams& there, const span_qparams& back,
                   const code_rule& given, error_sums& sums, byte* restored_values) {
  align_spills();
  constexpr broadcast kind = compiled<broadcast::any, IsUniform>;
  constexpr int vectors = max_lanes / lanes;
  const code_rule rule = given;
  round_trip trip = round_trip_of<kind>(there, back);
  slot_sums held[vectors];
  FEWBITS_UNROLL
  for (int k = 0; k < vectors; ++k) held[k] = load_sums(sums, k * lanes);
  vec clipped = splat(0);
  const auto count_in = [&](const quad& flags)
                            FEWBITS_HOT { clipped = clipped + (flags.a + flags.b) + (flags.c + flags.d); };
  for (i64 i = 0; i < count; i += quad_size, in += bytes_for<In>(quad_size)) {
    prefetch_elements<In>(in);
    quad flags;
    const quad y = restored<Code, kind, Features>(load_floats<In>(in), trip, i, no_dither(), rule, flags);
    if (FEWBITS_RARELY(restored_values != nullptr)) {
      store_codes<u32>(restored_values + 4 * i, y, /*non_temporal=*/false);
      const auto real = [&](vec flag, int start)
                            FEWBITS_HOT { return select(first_lanes(count - i - start), flag, splat(0)); };
      count_in(each(real, flags, starts));
    } else {
      const auto add = [&](vec value, int start) FEWBITS_HOT {
        slot_sums& own = held[((quad_size < max_lanes ? i : 0) + start) / lanes % vectors];
        const wide x = load_double<In>(in + bytes_for<In>(start));
        own = with_error(own, x, distance(x, to_double(value)));
        return 0;
      };
      count_in(flags);
      each(add, y, starts);
    }
  }
  if (restored_values == nullptr) {
    bool are_finite = true;
    FEWBITS_UNROLL
    for (int k = 0; k < vectors; ++k) are_finite &= is_finite(held[k]);
    if (!are_finite) return false;
    FEWBITS_UNROLL
    for (int k = 0; k < vectors; ++k) store_sums(sums, k * lanes, held[k]);
  }
  sums.clipped += sum_of_lanes(clipped);
  return true;
}
