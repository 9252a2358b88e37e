// The scales and zero points that a search tries. docs/reference/numerics.md lists them.

/// An integer zero point: the one for a symmetric range, or one of the two on either side of the exact one.
FEWBITS_INLINE vec zero_variant(group_minmax range, int variant, const recipe_constants& rule) {
  if (rule.is_symmetric) return splat_signed(rule.middle);
  const vec neg_min = fgreater(negated(range.low), splat(0)), steps = float_of(rule.qmax - rule.qmin);
  const vec exact = fmul(fdiv(neg_min, fadd(neg_min, fgreater(range.high, splat(0)))), steps);
  return to_integer(whole_between(fadd(ftrunc(exact), splat_whole(variant)), splat(0), steps)) +
         splat_signed(rule.qmin);
}

/// The scale and zero point that just cover each group, before the scale is shrunk or rounded. Where scales may be
/// negative, the second variant's is.
template <mapping Mapping>
FEWBITS_INLINE choice covering_choice(group_minmax range, int variant, const search_constants& how) {
  const recipe_constants& rule = how.rule;
  if (Mapping == mapping::book || rule.code_reach != 0)
    return {reaching(range, negated(splat(how.lowest_level)), splat(how.highest_level)), splat(0)};
  const vec zero = zero_variant(range, variant, rule);
  const vec down = to_float(zero - splat_signed(rule.qmin)), up = to_float(splat_signed(rule.qmax) - zero);
  return {how.is_by_peak && variant == 1 ? negated(reaching(range, up, down)) : reaching(range, down, up), zero};
}

FEWBITS_INLINE vec nearest_to_zero(group_minmax range) { return flesser(fgreater(range.low, splat(0)), range.high); }

/// The range, shrunk towards its point nearest to 0, or towards its middle.
FEWBITS_INLINE group_minmax shrunk(group_minmax range, int variant, vec shrink_factor) {
  const vec anchor = variant == 0 ? nearest_to_zero(range) : fadd(halved(range.low), halved(range.high));
  return {fadd(anchor, fdiv(fsub(range.low, anchor), shrink_factor)),
          fadd(anchor, fdiv(fsub(range.high, anchor), shrink_factor))};
}

/// Grid point `point` for 8-bit scales (e8m0 or e4m3fn): one of the neighbours of the usual scale.
FEWBITS_INLINE vec neighbour_scale(vec usual, int point, const search_constants& how) {
  if (how.grid == search_grid::powers) {
    const vec factor = splat(point == 0 ? power_of_two<1> : fp32_one - static_cast<u32>(point) * power_unit);
    return fmul(usual, factor);
  }
  const vec code = encode_magnitude<e4m3fn, /*Stochastic=*/false>(usual, usual, /*saturates=*/true) +
                   splat_signed(point < 2 ? point - 2 : point - 1);
  return decode<e4m3fn>(clamp_signed(code, splat(1), splat(format<e4m3fn>::max_code)));
}

/// The candidate at grid point `point` of the first round.
template <mapping Mapping>
FEWBITS_INLINE choice near_choice(group_minmax range, choice usual, choice covering, int variant, int point,
                                  const search_constants& how) {
  if constexpr (has_floats<Mapping>) {
    return fit_to_range<Mapping>(shrunk(range, variant, splat(how.shrink_factors[point])), how.rule);
  } else {
    if (how.grid != search_grid::shrunk) return choice{neighbour_scale(usual.scale, point, how), covering.zero};
    const vec size = bounded_scale(fdiv(covering.scale, splat(how.shrink_factors[point])), how.rule);
    return choice{sign_of(covering.scale) | size, covering.zero};
  }
}

/// A candidate of the coarse or the fine round. Outliers say nothing of where the other values lie, so the range is cut
/// off evenly around its point nearest to 0, and a zero point follows from what is left.
template <mapping Mapping>
FEWBITS_INLINE choice far_choice(group_minmax range, int variant, vec shrink_factor, const search_constants& how) {
  const vec anchor = nearest_to_zero(range);
  const vec reach = fdiv(fgreater(fsub(anchor, range.low), fsub(range.high, anchor)), shrink_factor);
  const group_minmax cut{fgreater(fsub(anchor, reach), range.low), flesser(fadd(anchor, reach), range.high)};
  if constexpr (has_floats<Mapping>) {
    return fit_to_range<Mapping>(variant == 0 ? cut : shrunk(range, variant, shrink_factor), how.rule);
  } else {
    const choice covering = covering_choice<Mapping>(cut, variant, how);
    return choice{sign_of(covering.scale) | bounded_scale(covering.scale, how.rule), covering.zero};
  }
}

constexpr float coarse_ratio = 1.6F;

FEWBITS_INLINE vec last_near_shrink_factor(const search_constants& how) {
  return splat(how.shrink_factors[how.grid_points - 1]);
}

/// Stores candidate `k`. One that cannot be used is replaced with the first candidate, which never beats itself.
template <mapping Mapping>
FEWBITS_INLINE void put_candidate(choice made, choice first, const search_constants& how, int k, int g,
                                  candidates& out) {
  const recipe_constants& rule = how.rule;
  const vec size = magnitude(made.scale);
  const mask is_large_enough =
      both(above(size, splat(rule.least_scale - 1)),
           above(fmul(size, splat(rule.to_qparams.tensor_scale)), splat(power_of_two<-126> - 1)));
  const mask fits =
      both(is_storable(made, has_floats<Mapping>, rule), is_safe<Mapping>(made, splat(rule.largest_value), how));
  made = select(both(fits, is_large_enough), made, first);
  store(out.scales[k] + g, made.scale);
  store(out.zeros[k] + g, made.zero);
}

/// Lists the candidates of a round.
template <mapping Mapping>
void propose(const group_stats& found, const search_constants& how, search_round round, candidates& out) {
  align_spills();
  out.count = 1 + how.variants * (round == search_round::first ? how.grid_points : far_grid_points);
  for (int g = 0; g < max_lanes; g += lanes) {
    const group_minmax range = minmax_in(found, g);
    const choice first{load(out.scales[0] + g), load(out.zeros[0] + g)};
    for (int variant = 0, k = 1; variant < how.variants; ++variant) {
      if (round == search_round::first) {
        const choice covering = has_floats<Mapping> ? first : covering_choice<Mapping>(range, variant, how);
        for (int point = 0; point < how.grid_points; ++point, ++k)
          put_candidate<Mapping>(near_choice<Mapping>(range, first, covering, variant, point, how), first, how, k, g,
                                 out);
        continue;
      }
      const bool is_fine = round == search_round::fine;
      const vec edge = last_near_shrink_factor(how);
      vec shrink_factor = is_fine ? fmul(load(out.coarse_shrink_factors + g), splat_float(0.65F)) : edge;
      for (int point = 0; point < far_grid_points; ++point, ++k) {
        put_candidate<Mapping>(far_choice<Mapping>(range, variant, fgreater(shrink_factor, edge), how), first, how, k,
                               g, out);
        shrink_factor = fmul(shrink_factor, splat_float(is_fine ? 1.06F : coarse_ratio));
      }
    }
  }
}
