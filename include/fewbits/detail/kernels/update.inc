// The kernels of training updates: `y += factor * x`, and Adam. They compute in fp32, and round each output once.

template <class X, class Y, unsigned Features>
faults add_scaled(const span& work, const u32& given) {
  const u32 factor = given;
  for_each_dithered_quad<X, Y, Features>(work, [&](const byte* in, byte* out, i64 /*i*/, wide dithers) FEWBITS_HOT {
    const auto update = [&](vec y, vec x) FEWBITS_HOT { return fadd(y, fmul(splat(factor), x)); };
    const quad sums = each(update, load_floats<Y>(out), load_floats<X>(in));
    store_results<Y, Features != 0>(out, sums, dithers, /*non_temporal=*/false);
  });
  return 0;
}

/// PyTorch's `lerp`: one FMA, starting from whichever of `from` and `to` is nearer to the result.
FEWBITS_INLINE vec lerp(vec from, vec to, u32 weight) {
  const vec distance = fsub(to, from);
  if (weight < power_of_two<-1>) return fmadd(splat(weight), distance, from);
  return fmadd(fsub(splat(weight), splat(fp32_one)), distance, to);
}

/// Keeps a positive second moment from rounding to 0 in f16. Beside a first moment that is not 0, that would leave only
/// `eps` to divide the next update by.
template <class Moment>
FEWBITS_INLINE vec kept_positive(vec square) {
  if constexpr (!std::is_same_v<Moment, f16>) return square;
  return select(above(square, splat(0)), max_signed(square, splat(f16_smallest)), square);
}

/// Keeps a finite first moment from overflowing f16, since an infinite one would make the next one NaN.
template <class Moment>
FEWBITS_INLINE vec kept_finite(vec mean) {
  if constexpr (!std::is_same_v<Moment, f16>) return mean;
  return select(is_non_finite(mean), mean, sign_of(mean) | min_signed(magnitude(mean), splat(largest_pattern<f16>)));
}

/// Where a finite gradient left `v` NaN or infinite, recomputes it in PyTorch's order: `(weight * g) * g`, and an
/// infinite `v` stays infinite. Such an element is never updated again, so its `m`, which may overflow too, becomes 0.
FEWBITS_INLINE void mend_overflow(vec old, vec g, u32 weight, vec& m, vec& v) {
  const vec infinity = splat(fp32_infinity);
  const mask overflowed = both(is_non_finite(v), above(infinity, magnitude(g)));
  const vec sum = fadd(fmul(fsub(splat(fp32_one), splat(weight)), old), fmul(fmul(splat(weight), g), g));
  v = select(overflowed, select(equal(old, infinity), infinity, sum), v);
  m = select(both(overflowed, equal(v, infinity)), splat(0), m);
}

/// The features that an output of type `T` is compiled with. fp32 needs no draws.
template <class T, unsigned Features>
constexpr unsigned draws_of = sizeof(T) == 2 ? Features : 0;

template <class T, unsigned Features>
FEWBITS_INLINE void store_state(byte* to, const quad& x, dither_source& draws, i64 i) {
  store_results<T, Features != 0>(to, x, take_dither<draws_of<T, Features>>(draws, i), /*non_temporal=*/false);
}

template <class T, unsigned Features>
FEWBITS_INLINE dither_source dither_source_for(const span& work, int output) {
  dither_source draws = dither_source_of<draws_of<T, Features>>(work.draws[output]);
  seek_dither<draws_of<T, Features>>(draws, 0, work.count);
  return draws;
}

template <class Gradient>
FEWBITS_INLINE quad load_gradients(const byte* from, u32 factor) {
  return each([&](vec gradient) FEWBITS_HOT { return fmul(splat(factor), gradient); }, load_floats<Gradient>(from));
}

template <class Gradient>
faults check_gradients(const span& work, const u32& factor) {
  for (i64 i = 0; i < work.count; i += quad_size) {
    if (any_beyond(load_gradients<Gradient>(work.at[0] + bytes_for<Gradient>(i), factor), fp32_largest))
      return found_non_finite;
  }
  return 0;
}

/// A quad's Adam update, but for its last division: the parameters become `start - numerators / denominators`.
struct pending_update {
  quad start;
  quad numerators;
  quad denominators;
};

/// Where a step's moments come from and go to: here the span's last two tensors. moments.inc has the 8-bit kind.
template <class First, class Second, unsigned Features>
struct float_moments {
  static constexpr u64 lead_bytes = prefetch_distance / 2;  // of every tensor's prefetches

  byte* first;
  byte* second;
  dither_source first_draws;
  dither_source second_draws;

  FEWBITS_INLINE void prefetch_after(i64 i) const {
    prefetch_elements<First>(first + bytes_for<First>(i), lead_bytes);
    prefetch_elements<Second>(second + bytes_for<Second>(i), lead_bytes);
  }

  [[nodiscard]] FEWBITS_INLINE quad load_second(i64 i) const {
    return load_floats<Second>(second + bytes_for<Second>(i));
  }

  [[nodiscard]] FEWBITS_INLINE quad load_first(i64 i) const { return load_floats<First>(first + bytes_for<First>(i)); }

  FEWBITS_INLINE void store_second(i64 i, const quad& v) {
    const quad kept = each([](vec x) FEWBITS_HOT { return kept_positive<Second>(x); }, v);
    store_state<Second, Features>(second + bytes_for<Second>(i), kept, second_draws, i);
  }

  FEWBITS_INLINE void store_first(i64 i, const quad& m) {
    const quad kept = each([](vec x) FEWBITS_HOT { return kept_finite<First>(x); }, m);
    store_state<First, Features>(first + bytes_for<First>(i), kept, first_draws, i);
  }
};

/// Updates and stores the moments of the quad at element `i`.
template <class Gradient, class Parameter, class Moments>
FEWBITS_INLINE pending_update update_moments(const span& work, const adam_constants& c, i64 i, Moments& moments) {
  const byte* const gradients = work.at[0] + bytes_for<Gradient>(i);
  const byte* const parameters = work.at[1] + bytes_for<Parameter>(i);
  if (lanes > 1 && work.exceeds_cache) {
    prefetch_elements<Gradient>(gradients, Moments::lead_bytes);
    prefetch_elements<Parameter>(parameters, Moments::lead_bytes);
    moments.prefetch_after(i);
  }
  quad p = load_floats<Parameter>(parameters);
  quad g = load_gradients<Gradient>(gradients, c.gradient_factor);
  if (c.is_decoupled) {
    p = each([&](vec x) FEWBITS_HOT { return fsub(x, fmul(splat(c.decay), x)); }, p);
  } else {
    g = each([&](vec gradient, vec x) FEWBITS_HOT { return fadd(gradient, fmul(splat(c.decay), x)); }, g, p);
  }
  quad v = each([&](vec old, vec gradient) FEWBITS_HOT { return lerp(old, fmul(gradient, gradient), c.weight2); },
                moments.load_second(i), g);
  quad m =
      each([&](vec old, vec gradient) FEWBITS_HOT { return lerp(old, gradient, c.weight1); }, moments.load_first(i), g);
  // A negative `v` passes this test too, which saves clearing the signs. Mending leaves it alone.
  if (FEWBITS_RARELY(any(above(largest_of(v) >> 23, splat(fp32_largest >> 23))))) {
    const quad old = moments.load_second(i);
    mend_overflow(old.a, g.a, c.weight2, m.a, v.a);
    mend_overflow(old.b, g.b, c.weight2, m.b, v.b);
    mend_overflow(old.c, g.c, c.weight2, m.c, v.c);
    mend_overflow(old.d, g.d, c.weight2, m.d, v.d);
  }
  const quad roots = each([](vec x) FEWBITS_HOT { return fsqrt(x); }, v);
  // The stores are placed so that each makes its draws while the divider is busy.
  moments.store_second(i, v);
  const quad means = each([&](vec x) FEWBITS_HOT { return fdiv(x, splat(c.correction1)); }, m);
  moments.store_first(i, m);
  const quad denominators =
      each([&](vec x) FEWBITS_HOT { return fadd(fdiv(x, splat(c.root_correction2)), splat(c.epsilon)); }, roots);
  return pending_update{/*start=*/p,
                        /*numerators=*/each([&](vec x) FEWBITS_HOT { return fmul(splat(c.learning_rate), x); }, means),
                        denominators};
}

/// The loop of a step, with any kind of `moments`.
template <class Gradient, class Parameter, unsigned Features, class Moments>
FEWBITS_INLINE void step_span(const span& given, const adam_constants& constants, Moments moments) {
  align_spills();
  // Copies, since the compiler must assume that any store changes the originals.
  const span work = given;
  const adam_constants c = constants;
  dither_source parameter_draws = dither_source_for<Parameter, Features>(work, 0);
  // A square root and two divisions in a row outlast the out-of-order window, so the last division is put off until the
  // next quad, which it overlaps.
  const quad ones = {splat(fp32_one), splat(fp32_one), splat(fp32_one), splat(fp32_one)};
  pending_update pending{ones, ones, ones};
  for (i64 i = 0; i <= work.count; i += quad_size) {
    const quad start = pending.start;
    const quad steps =
        each([](vec a, vec b) FEWBITS_HOT { return fdiv(a, b); }, pending.numerators, pending.denominators);
    if (!FEWBITS_RARELY(i == work.count)) pending = update_moments<Gradient, Parameter>(work, c, i, moments);
    if (FEWBITS_RARELY(i == 0)) continue;
    store_state<Parameter, Features>(work.at[1] + bytes_for<Parameter>(i - quad_size),
                                     each([](vec x, vec step) FEWBITS_HOT { return fsub(x, step); }, start, steps),
                                     parameter_draws, i - quad_size);
  }
}

template <class Gradient, class Parameter, class First, class Second, unsigned Features>
void adam(const span& work, const adam_constants& constants) {
  float_moments<First, Second, Features> moments{work.at[2], work.at[3], dither_source_for<First, Features>(work, 1),
                                                 dither_source_for<Second, Features>(work, 2)};
  step_span<Gradient, Parameter, Features>(work, constants, moments);
}
