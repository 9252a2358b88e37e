// Sums of squares for the error report, in fp64.

/// Adds `count` elements to `sums`, leaving out those whose exact value is not finite.
template <class Exact, class Approximate>
void add_errors(const byte* exact, const byte* approximate, i64 count, error_sums& sums) {
  const vec top = splat(fp64_infinity_high);
  const wide zero = splat_wide(0);
  for (i64 slot = 0; slot < error_slots; slot += lanes) {
    wide noise = load_wide(sums.noise + slot);
    wide signal = load_wide(sums.signal + slot);
    wide largest = load_wide(sums.largest + slot);
    vec largest_high = high_words(largest);
    for (i64 i = slot; i < count; i += error_slots) {
      wide x = load_double<Exact>(exact + bytes_for<Exact>(i));
      wide error = fsub(x, load_double<Approximate>(approximate + bytes_for<Approximate>(i)));
      const vec size_high = magnitude(high_words(error));
      // Once a slot has seen a large error, few others come near it.
      if (any(above(size_high, max_signed(largest_high - splat(1), splat(0)))) || any(equal(largest_high, splat(0)))) {
        error = select(above(top, size_high), join(low_words(error), size_high), join(splat(0), top));
        const mask counts = above(top, magnitude(high_words(x)));
        if (FEWBITS_RARELY(any(above(size_high, top - splat(1))))) {
          sums.left_out += lanes - sum_of_lanes(one_if(counts));
          x = select(counts, x, zero);
          error = select(counts, error, zero);
        }
        largest = select(is_less(largest, error), error, largest);
        largest_high = high_words(largest);
      }
      noise = fadd(noise, fmul(error, error));
      signal = fadd(signal, fmul(x, x));
    }
    store_wide(sums.noise + slot, noise);
    store_wide(sums.signal + slot, signal);
    store_wide(sums.largest + slot, largest);
  }
}
