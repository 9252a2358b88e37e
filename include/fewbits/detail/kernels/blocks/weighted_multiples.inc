// The second stage for super-blocks with an imatrix. Each sub-block takes the quantized scale and min, near its fit,
// that have the least error. Then each super-block's `d` and `dmin` are refitted by least squares, which matters most
// where a few columns have nearly all the weight.

/// A chunk's weighted search between its stages. All are fp32, for each group.
struct search_state {
  u32 largest_weights[max_chunk_groups];
  u32 tops[3][max_chunk_groups];  // its super-block's largest scale, min and weight
  u32 multiples[2][max_chunk_groups];
  u32 terms[5][max_chunk_groups];  // of its super-block's normal equations, in the order of `term`
};

namespace term {
enum { scale_scale, scale_residual, min_min, min_residual, scale_min };
}

template <class Format>
FEWBITS_INLINE fit fit_from(const vec* units, const vec* multiples) {
  return {fmul(units[0], multiples[0]), Format::has_offset ? negated(fmul(units[1], multiples[1])) : splat(0)};
}

/// Sets `d` and `dmin` for the sub-blocks from `g`, and picks their quantized scales and mins from the nearest ones and
/// their neighbours.
template <class Format>
FEWBITS_INLINE void choose_multiples(weighted_groups in, int g, search_state& state, chunk& out) {
  // A larger scale mostly goes with a larger min.
  static constexpr int moves[7][2] = {{0, 0}, {-1, 0}, {1, 0}, {0, -1}, {0, 1}, {1, 1}, {-1, -1}};
  const vec lowest = splat_whole(Format::lowest_multiple), highest = splat_whole(highest_multiple<Format>);
  vec units[2], nearest[2], chosen[2];
  for (int k = 0; k < Format::sets; ++k) {
    units[k] = keep_units(out.units[k] + g, fdiv(load(state.tops[k] + g), Format::has_offset ? highest : lowest));
    chosen[k] = nearest[k] = whole_between(fmul(load(out.fits[k] + g), inverse_or_zero(units[k])), lowest, highest);
  }
  vec least_error = splat(fp32_infinity);
  for (int move = 0; move < (Format::has_offset ? 7 : 3); ++move) {
    vec tried[2];
    for (int k = 0; k < Format::sets; ++k)
      tried[k] = whole_between(fadd(nearest[k], splat_whole(moves[move][k])), lowest, highest);
    const vec error = error_under<Format>(in, fit_from<Format>(units, tried));
    for (int k = 0; k < Format::sets; ++k) chosen[k] = select(fless(error, least_error), tried[k], chosen[k]);
    least_error = flesser(error, least_error);
  }
  for (int k = 0; k < Format::sets; ++k) {
    keep_multiples<Format>(out.multiples[k] + g, to_integer(chosen[k]));
    store(state.multiples[k] + g, chosen[k]);
  }
}

template <class Format>
FEWBITS_INLINE fit stored_fit(const search_state& state, const chunk& out, int g) {
  vec units[2], multiples[2];
  for (int k = 0; k < Format::sets; ++k) {
    units[k] = decode<f16>(load(out.units[k] + g));
    multiples[k] = load(state.multiples[k] + g);
  }
  return fit_from<Format>(units, multiples);
}

/// Finds what the sub-blocks from `g` add to the normal equations for the changes of `d` and `dmin`.
template <class Format>
FEWBITS_INLINE void find_terms(weighted_groups in, int g, search_state& state, const chunk& out) {
  const fit line = stored_fit<Format>(state, out, g);
  vec square = splat(0), cross = splat(0), total = splat(0), total_residual = splat(0), total_level = splat(0);
  for_each_level<Format>(in, line, [&](vec level, vec /*x*/, vec rest, vec weight) FEWBITS_HOT {
    const vec residual = fsub(rest, fmul(line.scale, level));
    const vec weighted = fmul(level, weight);
    square = fadd(square, fmul(weighted, level));
    cross = fadd(cross, fmul(weighted, residual));
    total = fadd(total, weight);
    total_residual = fadd(total_residual, fmul(residual, weight));
    total_level = fadd(total_level, weighted);
  });
  const vec share = fdiv(load(state.largest_weights + g), load(state.tops[2] + g));
  const vec scale = load(state.multiples[0] + g);
  store(state.terms[term::scale_scale] + g, fmul(fmul(fmul(share, scale), scale), square));
  store(state.terms[term::scale_residual] + g, fmul(fmul(share, scale), cross));
  if constexpr (Format::has_offset) {
    const vec minimum = load(state.multiples[1] + g);
    store(state.terms[term::min_min] + g, fmul(fmul(fmul(share, minimum), minimum), total));
    store(state.terms[term::min_residual] + g, fmul(fmul(share, minimum), total_residual));
    store(state.terms[term::scale_min] + g, fmul(fmul(fmul(share, scale), minimum), total_level));
  }
}

/// Gives each sub-block from `g` the sum of `terms`, in order, over its super-block.
template <class Format>
FEWBITS_INLINE vec block_sum(const u32* terms, int g) {
  const vec first = (lane_numbers() + splat_signed(g % 16)) & splat_signed(-Format::groups);
  vec sum = splat(0);
  for (int k = 0; k < Format::groups; ++k) sum = fadd(sum, lookup_16(terms + g / 16 * 16, first + splat_signed(k)));
  return sum;
}

/// Adds `change` to `d` or `dmin`, unless it is as large as they are, or is NaN. Returns the change after rounding.
FEWBITS_INLINE vec move_units(u32* units, vec change) {
  const vec old = decode<f16>(load(units));
  return fsub(keep_units(units, select(fless(magnitude(change), magnitude(old)), fadd(old, change), old)), old);
}

template <class Format>
FEWBITS_INLINE void refit_units(int g, const search_state& state, chunk& out) {
  vec sums[5];
  for (int k = 0; k < (Format::has_offset ? 5 : 2); ++k) sums[k] = block_sum<Format>(state.terms[k], g);
  if constexpr (Format::has_offset) {
    // One element with all the weight would leave the two equations the same.
    const vec damping = splat_float(1 + 0x1p-10F);
    const vec scales = fmul(sums[term::scale_scale], damping), minima = fmul(sums[term::min_min], damping);
    const vec mixed = sums[term::scale_min];
    const vec moved = move_units(
        out.units[0] + g, fdiv(fsub(fmul(sums[term::scale_residual], minima), fmul(mixed, sums[term::min_residual])),
                               fsub(fmul(scales, minima), fmul(mixed, mixed))));
    move_units(out.units[1] + g, fdiv(fsub(fmul(moved, mixed), sums[term::min_residual]), sums[term::min_min]));
  } else {
    move_units(out.units[0] + g, fdiv(sums[term::scale_residual], sums[term::scale_scale]));
  }
}

template <class Format>
FEWBITS_INLINE void keep_nearest_codes(const u32* x, fit line, u32* codes) {
  const vec inverse = inverse_or_zero(line.scale);
  keep_codes<Format>(codes, [&](int i) FEWBITS_HOT {
    const vec v = fmul(inverse, above_offset<Format>(column(x, i), line));
    if constexpr (Format::has_table) return table_code(v);
    return (to_integer(nearest_level<Format>(v)) - splat_signed(Format::lowest_level)) ^ splat(Format::code_flip);
  });
}

template <class Format>
FEWBITS_INLINE void encode_weighted(const u32* values, u32* weights, int groups, chunk& out) {
  constexpr int length = Format::group_length;
  const auto from = [&](int g) FEWBITS_HOT { return weighted_groups{values + g * length, weights + g * length}; };
  search_state state;
  for (int g = 0; g < groups; g += lanes) {
    store(state.largest_weights + g, normalise<length>(weights + g * length));
    const fit stored = keep_fit<Format>(out, g, weighted_fit<Format>(from(g)));
    if constexpr (Format::groups == 1) keep_nearest_codes<Format>(from(g).x, stored, out.codes + g * length / 4);
  }
  if constexpr (Format::groups > 1) {
    for (int k = 0; k < Format::sets; ++k) find_tops<Format>(out.fits[k], groups, state.tops[k]);
    find_tops<Format>(state.largest_weights, groups, state.tops[2]);
    for (int g = 0; g < groups; g += lanes) {
      choose_multiples<Format>(from(g), g, state, out);
      find_terms<Format>(from(g), g, state, out);
    }
    for (int g = 0; g < groups; g += lanes) {
      refit_units<Format>(g, state, out);
      keep_nearest_codes<Format>(from(g).x, stored_fit<Format>(state, out, g), out.codes + g * length / 4);
    }
  }
}
