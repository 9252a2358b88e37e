// Sums of squares for the error report, in fp64.

/// Adds the elements of one vector of slots. Unless it `Filters`, it gives up, and says so, if a sum is not finite.
template <class Exact, class Approximate, bool Filters>
FEWBITS_INLINE bool add_to_slots(const byte* exact, const byte* approximate, i64 slot, i64 count, error_sums& sums) {
  const vec top = splat(fp64_infinity_high);
  const wide unsigned_part = splat_wide(INT64_MAX);
  wide noise = load_wide(sums.noise + slot);
  wide signal = load_wide(sums.signal + slot);
  wide largest = load_wide(sums.largest + slot);
  for (i64 i = slot; i < count; i += max_lanes) {
    wide x = load_double<Exact>(exact + bytes_for<Exact>(i));
    wide error = fsub(x, load_double<Approximate>(approximate + bytes_for<Approximate>(i)));
    error = {error.first & unsigned_part.first, error.second & unsigned_part.second};
    if constexpr (Filters) {
      const mask counts = above(top, magnitude(high_words(x)));
      sums.left_out += lanes - sum_of_lanes(one_if(counts));
      x = select(counts, x, splat_wide(0));
      error = select(counts, select(above(top, high_words(error)), error, join(splat(0), top)), splat_wide(0));
    }
    largest = fmax(largest, error);
    noise = fadd(noise, fmul(error, error));
    signal = fadd(signal, fmul(x, x));
  }
  if (!Filters && any(above(magnitude(high_words(noise)), top - splat(1)))) return false;
  store_wide(sums.noise + slot, noise);
  store_wide(sums.signal + slot, signal);
  store_wide(sums.largest + slot, largest);
  return true;
}

/// Adds `count` elements to `sums`, leaving out those whose exact value is not finite.
template <class Exact, class Approximate>
void add_errors(const byte* exact, const byte* approximate, i64 count, error_sums& sums) {
  // Each part is read once for each vector of slots, so it must stay in the first cache.
  constexpr i64 part = 1024;
  for (; count > 0; count -= part) {
    const i64 length = lesser(count, part);
    for (i64 slot = 0; slot < max_lanes; slot += lanes) {
      if (FEWBITS_RARELY((!add_to_slots<Exact, Approximate, false>(exact, approximate, slot, length, sums)))) {
        add_to_slots<Exact, Approximate, true>(exact, approximate, slot, length, sums);
      }
    }
    exact += bytes_for<Exact>(length);
    approximate += bytes_for<Approximate>(length);
  }
}
