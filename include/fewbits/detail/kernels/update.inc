// Training updates: computed in fp32, and each output rounded once.

template <class X, class Y, unsigned Features>
faults add_scaled(const run& work, const u32& given) {
  const u32 factor = given;
  for_each_nudged_tile<X, Y, Features>(work, [&](const byte* in, byte* out, i64 /*i*/, wide nudges) FEWBITS_HOT {
    const auto update = [&](vec y, vec x) FEWBITS_HOT { return fadd(y, fmul(splat(factor), x)); };
    const quad sums = each(update, load_floats<Y>(out), load_floats<X>(in));
    store_results<Y, Features != 0>(out, sums, nudges, false);
  });
  return 0;
}

/// PyTorch's `lerp`: one fused step from the nearer end.
FEWBITS_INLINE vec lerp(vec from, vec to, u32 weight) {
  const vec distance = fsub(to, from);
  if (weight < power_of_two<-1>) return fmadd(splat(weight), distance, from);
  return fmadd(fsub(splat(weight), splat(fp32_one)), distance, to);
}

/// A second moment of 0 beside a first one that is not would leave only `eps` to divide the next step by.
template <class Moment>
FEWBITS_INLINE vec kept_positive(vec square) {
  if constexpr (!std::is_same_v<Moment, f16>) return square;
  return select(above(square, splat(0)), max_signed(square, splat(f16_smallest)), square);
}

/// Rounds a tile of one of a step's outputs. fp32 needs no draws.
template <class T, unsigned Features>
FEWBITS_INLINE void store_state(byte* to, const quad& x, nudger& draws, i64 i) {
  store_results<T, Features != 0>(to, x, nudges_at < sizeof(T) == 2 ? Features : 0 > (draws, i), false);
}

template <class Gradient>
FEWBITS_INLINE quad load_gradients(const byte* from, u32 factor) {
  return each([&](vec slope) FEWBITS_HOT { return fmul(splat(factor), slope); }, load_floats<Gradient>(from));
}

template <class Gradient>
faults check_gradients(const run& work, const u32& factor) {
  for (i64 i = 0; i < work.count; i += tile) {
    if (any_beyond(load_gradients<Gradient>(work.at[0] + bytes_for<Gradient>(i), factor), fp32_largest))
      return found_non_finite;
  }
  return 0;
}

template <class Gradient, class Parameter, class First, class Second, unsigned Features>
void adam(const run& given, const adam_constants& constants) {
  align_spills();
  // Copies, since any store might be thought to change the originals.
  const run work = given;
  const adam_constants c = constants;
  nudger parameter_draws = nudger_of < sizeof(Parameter) == 2 ? Features : 0 > (work.draws[0]);
  nudger first_draws = nudger_of < sizeof(First) == 2 ? Features : 0 > (work.draws[1]);
  nudger second_draws = nudger_of < sizeof(Second) == 2 ? Features : 0 > (work.draws[2]);
  for (i64 i = 0; i < work.count; i += tile) {
    byte* const parameters = work.at[1] + bytes_for<Parameter>(i);
    byte* const first_moments = work.at[2] + bytes_for<First>(i);
    byte* const second_moments = work.at[3] + bytes_for<Second>(i);
    quad p = load_floats<Parameter>(parameters);
    quad g = load_gradients<Gradient>(work.at[0] + bytes_for<Gradient>(i), c.gradient_factor);
    if (c.is_decoupled) {
      p = each([&](vec x) FEWBITS_HOT { return fsub(x, fmul(splat(c.decay), x)); }, p);
    } else {
      g = each([&](vec slope, vec x) FEWBITS_HOT { return fadd(slope, fmul(splat(c.decay), x)); }, g, p);
    }
    const quad m = each([&](vec old, vec slope) FEWBITS_HOT { return lerp(old, slope, c.weight1); },
                        load_floats<First>(first_moments), g);
    const quad v = each([&](vec old, vec slope) FEWBITS_HOT { return lerp(old, fmul(slope, slope), c.weight2); },
                        load_floats<Second>(second_moments), g);
    const auto descend = [&](vec x, vec mean, vec square) FEWBITS_HOT {
      const vec denominator = fadd(fdiv(fsqrt(square), splat(c.root_correction2)), splat(c.epsilon));
      return fsub(x, fdiv(fmul(splat(c.learning_rate), fdiv(mean, splat(c.correction1))), denominator));
    };
    p = each(descend, p, m, v);
    // The divisions above are still under way while these make their draws.
    store_state<First, Features>(first_moments, m, first_draws, i);
    store_state<Second, Features>(second_moments, each([](vec x) FEWBITS_HOT { return kept_positive<Second>(x); }, v),
                                  second_draws, i);
    store_state<Parameter, Features>(parameters, p, parameter_draws, i);
  }
}
