// Sums each candidate's squared error, and keeps the best. Errors are in units of the candidate's scale, so that they
// neither overflow nor vanish.

inline void multiply_columns(u32* columns, i64 count, u32 factor) {
  for (i64 i = 0; i < count; i += lanes) store(columns + i, fmul(load(columns + i), splat(factor)));
}

/// Returns a function from a value to its distance from the nearest code.
template <mapping Mapping, bool IsFloat>
FEWBITS_INLINE auto distance_under(choice made, const search_constants& how) {
  const recipe_constants& rule = how.rule;
  const vec inverse = fdiv(splat(rule.to_qparams.tensor_inverse), made.scale);
  if constexpr (IsFloat) {
    return [inverse, largest = splat(rule.divisor), least = splat(rule.code_normal),
            lift = splat((23 - rule.code_digits) << 23)](vec x) FEWBITS_HOT {
      const vec v = magnitude(fmul(inverse, x));
      const vec size = min_signed(v, largest);
      const vec magic = max_signed(size & splat(fp32_infinity), least) + lift;
      return fsub(v, fsub(fadd(size, magic), magic));
    };
  } else if constexpr (Mapping == mapping::book) {
    return [inverse, book = how.book.words](vec x) FEWBITS_HOT {
      const vec v = fmul(inverse, x);
      return fsub(v, lookup_16(book, book_code(book, v)));
    };
  } else {
    const vec whole = Mapping == mapping::integer_zero ? made.zero : splat(0);
    return [inverse, zero = made.zero, lowest = to_float(splat_signed(rule.qmin) - whole),
            highest = to_float(splat_signed(rule.qmax) - whole)](vec x) FEWBITS_HOT {
      vec v = fmul(inverse, Mapping == mapping::offset ? fsub(x, zero) : x);
      if (Mapping == mapping::float_zero) v = fadd(v, zero);
      return fsub(v, whole_between(v, lowest, highest));
    };
  }
}

/// A piece's even and odd elements have a sum each, so that neither addition waits for the other.
template <class Term>
FEWBITS_INLINE vec sum_over_piece(int length, Term term) {
  vec even = splat(0), odd = splat(0);
  for (int first = 0; first < length; first += 8) {
    FEWBITS_UNROLL
    for (int i = 0; i < 8; i += 2) {
      even = fadd(even, term(first + i));
      odd = fadd(odd, term(first + i + 1));
    }
  }
  return fadd(even, odd);
}

template <mapping Mapping, bool IsFloat>
void add_search_errors(const u32* columns, const u32* weights, int length, const search_constants& how,
                       candidates& all) {
  align_spills();
  for (int g = 0; g < max_lanes; g += lanes) {
    const u32* const x = columns + g * length;
    for (int k = 0; k < all.count; ++k) {
      const auto distance = distance_under<Mapping, IsFloat>({load(all.scales[k] + g), load(all.zeros[k] + g)}, how);
      const auto square = [&](int i) FEWBITS_HOT {
        const vec residual = distance(column(x, i));
        return fmul(residual, residual);
      };
      // The maximum with 0 turns NaN, which marks an element that is left out, into 0.
      const auto weighted = [&](int i) FEWBITS_HOT {
        return fgreater(fmul(square(i), column(weights + g * length, i)), splat(0));
      };
      const vec sum = weights == nullptr ? sum_over_piece(length, square) : sum_over_piece(length, weighted);
      store_wide(all.errors[k] + g, fadd(load_wide(all.errors[k] + g), to_double(sum)));
    }
  }
}

/// Candidate `k`'s error in units of the first candidate's squared scale, so that errors can be compared.
FEWBITS_INLINE vec error_of(const candidates& all, int k, int g) {
  const vec ratio = fdiv(load(all.scales[k] + g), load(all.scales[0] + g));
  return fmul(fmul(ratio, ratio), to_single(load_wide(all.errors[k] + g)));
}

/// Notes the shrink factor of the coarse round's best grid point. The first wins a tie.
FEWBITS_INLINE void keep_best_shrink_factor(const search_constants& how, int g, candidates& all) {
  vec best = last_near_shrink_factor(how), least = splat(fp32_infinity), shrink_factor = best;
  for (int k = 1; k < all.count; ++k) {
    const vec error = error_of(all, k, g);
    best = select(fless(error, least), shrink_factor, best);
    least = flesser(error, least);
    shrink_factor =
        k % far_grid_points == 0 ? last_near_shrink_factor(how) : fmul(shrink_factor, splat_float(coarse_ratio));
  }
  store(all.coarse_shrink_factors + g, best);
}

/// Moves the best candidate to the front; the first wins a tie. A first candidate whose scale is 0 or not finite stays.
/// The fine round, which clips more than the first, must lower the error by 2% to win.
inline void keep_best(const search_constants& how, search_round round, candidates& all) {
  align_spills();
  for (int g = 0; g < max_lanes; g += lanes) {
    if (round == search_round::coarse) {
      keep_best_shrink_factor(how, g, all);
      continue;
    }
    choice best{load(all.scales[0] + g), load(all.zeros[0] + g)};
    vec least = fmul(error_of(all, 0, g), splat_float(round == search_round::fine ? 0.98F : 1.0F));
    for (int k = 1; k < all.count; ++k) {
      const vec error = error_of(all, k, g);
      best = select(fless(error, least), {load(all.scales[k] + g), load(all.zeros[k] + g)}, best);
      least = flesser(error, least);
    }
    store(all.scales[0] + g, best.scale);
    store(all.zeros[0] + g, best.zero);
  }
}

template <mapping Mapping, bool IsFloat, bool Searches>
constexpr search_kernels search_kernels_for() {
  if constexpr (Searches) {
    return search_kernels{choose_usual<Mapping>, propose<Mapping>, add_search_errors<Mapping, IsFloat>, keep_best};
  } else {
    return search_kernels{choose_usual<Mapping>, /*propose=*/nullptr, /*add_errors=*/nullptr, /*keep_best=*/nullptr};
  }
}

template <mapping Mapping, bool IsFloat, bool Searches>
constexpr search_kernels searchers = search_kernels_for<Mapping, IsFloat, Searches>();
