// Measuring, choosing and quantizing in one kernel.

/// Chooses for up to a vector of groups from `first`, and sets their `factors`. Returns false if one is unusual.
template <class In, unsigned Features, recipe_kind Kind, bool IsLong>
FEWBITS_INLINE bool choose_groups(const group_run& work, i64 first, i64 count, i64 half, const recipe_constants& rule,
                                  fused_parameters& chosen, u32* factors) {
  constexpr bool has_both_ends = (Features & feature::both_ends) != 0;
  constexpr reading reads = has_both_ends ? reading::all : reading::magnitudes;
  const byte* in = work.in + first * work.pitches[0];
  bounds b = {splat(0), splat(0)};
  if constexpr (IsLong) {
    for (i64 k = 0; k < count; ++k, in += work.pitches[0])
      b = with_group(b, k, long_group<In, reads>(in, work.length, half));
  } else {
    b = folded_groups<In, reads, lanes>(in, 0, count - 1, work.length);
  }
  const vec height = IsLong || !has_both_ends ? b.high : max_signed(b.high, splat(0));
  const vec depth = has_both_ends ? max_signed(b.low ^ splat(fp32_sign), splat(0)) : height;
  const parameters out{chosen.scales, chosen.zero_points, chosen.exact_scales};
  vec scale;
  const mask unusual =
      choose_lanes<Kind, (Features & feature::zero_points) != 0>(depth, height, first, rule, out, scale);
  store(factors, factor_of(scale, rule.to_entries));
  return !any(unusual);
}

template <class In, class Code, unsigned Features, bool IsLong>
FEWBITS_INLINE void quantize_groups(const group_run& work, i64 first, i64 count, const u32* factors,
                                    const u32* zero_points, const recipe_constants& constants) {
  const code_rule rule{constants.qmin, constants.qmax, !constants.to_entries.inverts, false};
  const auto factor_at = [&](i64 k) FEWBITS_HOT { return splat(factors[k]); };
  const auto zero_at = [&](i64 k)
                           FEWBITS_HOT { return splat((Features & feature::zero_points) != 0 ? zero_points[k] : 0); };
  const byte* in = work.in + first * work.pitches[0];
  byte* out = work.out + first * work.pitches[1];
  i64 position = work.position + first * work.length;
  const auto tile_at = [&](i64 i, const quad& its_factors, const quad& zeros) FEWBITS_HOT {
    wide draws{};
    if constexpr ((Features & feature::draws) != 0) {
      const i64 index = work.draws->reach(position + i, tile);
      nudger state = nudger_of<Features>(work.draws->draws);
      draws = nudges_at<Features>(state, index);
    }
    quantize_tile<Code, Features, true>(out + bytes_for<Code>(i), load_floats<In>(in + bytes_for<In>(i)), its_factors,
                                        zeros, draws, rule, false);
  };
  if constexpr (IsLong) {
    for (i64 k = 0; k < count; ++k, in += work.pitches[0], out += work.pitches[1], position += work.length) {
      const vec factor = factor_at(k);
      const vec zero = zero_at(k);
      for_each_step(0, work.length, [&](i64 i) FEWBITS_HOT {
        tile_at(i, {factor, factor, factor, factor}, {zero, zero, zero, zero});
      });
    }
  } else {
    const u64 step = step_for(work.length);
    for (i64 i = 0; i < count * work.length; i += tile) {
      const auto group_of = [&](int start) FEWBITS_HOT {
        return static_cast<i64>(static_cast<u64>(i + align_down(start, max_lanes)) * step >> 32);
      };
      tile_at(i, each(factor_at, each(group_of, starts)), each(zero_at, each(group_of, starts)));
    }
  }
}

/// Without a `Code` it only chooses.
template <class In, class Code, unsigned Features, recipe_kind Kind, bool IsLong>
bool fused(const group_run& given, const recipe_constants& rule, fused_parameters& chosen) {
  const group_run work = given;
  FEWBITS_ASSERT(work.groups <= max_tile &&
                 (IsLong || (work.length % max_lanes | work.groups * work.length % max_tile) == 0));
  // Few groups at a time stay in the first cache, and let writing overlap reading. NVFP4's groups are so short that
  // its divisions would then wait for each other.
  constexpr i64 room = Kind == recipe_kind::nvfp4 && !IsLong ? max_tile : lanes;
  const i64 most = IsLong && work.length > 1024 ? 1 : room;
  const i64 half = std::is_void_v<Code> ? half_length(work.length) : 0;
  for (i64 first = 0; first < work.groups; first += most) {
    const i64 count = lesser(most, work.groups - first);
    u32 factors[room];
    for (i64 k = 0; k < (room == lanes ? 1 : count); k += lanes) {
      const bool is_usual = choose_groups<In, Features, Kind, IsLong>(work, first + k, lesser<i64>(count - k, lanes),
                                                                      half, rule, chosen, factors + k);
      if (FEWBITS_RARELY(!is_usual)) return false;
    }
    if constexpr (!std::is_void_v<Code>)
      quantize_groups<In, Code, Features, IsLong>(work, first, count, factors, chosen.zero_points + first, rule);
  }
  return true;
}
