// Qparams are scales and zero points in the form that kernels read: one 32-bit word each. This file makes them from the
// caller's arrays, and broadcasts them to the elements of a quad.

/// A scale's factor, which kernels multiply or divide by: the scale times the tensor's scale, or its reciprocal.
FEWBITS_INLINE vec factor_of(vec scale, const qparam_rule& rule) {
  return rule.inverts ? fdiv(splat(rule.tensor_inverse), scale) : fmul(splat(rule.tensor_scale), scale);
}

/// Where a scale is 0, replaces its factor with one that quantizes every finite value to zero.
FEWBITS_INLINE vec with_zero_scales(vec factor, vec scale, const qparam_rule& rule) {
  return select(equal(magnitude(scale), splat(0)), splat(factor_for_zero(rule.inverts)), factor);
}

/// Turns scales into factors. Returns the index of the first invalid scale, or at least `count` if there is none.
template <class Scale>
i64 load_scales(const byte* in, u32* out, i64 count, const qparam_rule& given) {
  qparam_rule rule = given;
  const u32 largest = format<Scale>::bits == 8 && rule.allows_nan ? fp32_magnitude : fp32_largest;
  // e8m0's least value is subnormal in fp32, but has a finite reciprocal.
  const u32 least = format<Scale>::is_signed ? rule.least_scale : 0;
  i64 first_invalid = count;
  for (i64 i = 0; i < count; i += lanes) {
    // The next scales are needed only after many elements, so the CPU does not see them as a stream.
    prefetch_outer(address_of(in) + static_cast<u64>(bytes_for<Scale>(count + i)));
    const vec scale = load_float<Scale>(in + bytes_for<Scale>(i));
    vec invalid = clamp_signed(magnitude(scale), splat(least), splat(largest)) ^ magnitude(scale);
    vec factor = factor_of(scale, rule);
    if (FEWBITS_RARELY(any_bit(invalid))) {
      if (rule.allows_zero) {
        invalid = select(equal(magnitude(scale), splat(0)), splat(0), invalid);
        factor = with_zero_scales(factor, scale, rule);
      }
      if (any_bit(invalid)) first_invalid = lesser(first_invalid, i + first_set_lane(invalid));
    }
    store(out + i, factor);
  }
  return first_invalid;
}

/// The same for zero points. Integer ones are checked against the rule's range, and stored less its bias.
template <class ZeroPoint>
i64 load_zero_points(const byte* in, u32* out, i64 count, const qparam_rule& given) {
  using row = format<ZeroPoint>;
  qparam_rule rule = given;
  // An unsigned number that reads as negative is too large for every code.
  const vec lowest = splat_signed(row::is_signed ? rule.lowest_zero : 0);
  i64 first_invalid = count;
  [[maybe_unused]] const auto check_and_store = [&](vec value, vec invalid, i64 i) FEWBITS_HOT {
    invalid = invalid | (clamp_signed(value, lowest, splat_signed(rule.highest_zero)) ^ value);
    if (FEWBITS_RARELY(any_bit(invalid))) first_invalid = lesser(first_invalid, i + first_set_lane(invalid));
    store(out + i, value - splat(rule.bias));
  };
  for (i64 i = 0; i < count; i += lanes) {
    if constexpr (row::is_float) {
      const vec value = load_float<ZeroPoint>(in + bytes_for<ZeroPoint>(i));
      const vec invalid = one_if(is_non_finite(value));
      if (FEWBITS_RARELY(any_bit(invalid))) first_invalid = lesser(first_invalid, i + first_set_lane(invalid));
      store(out + i, value);
    } else if constexpr (row::bits == 64) {
      const wide value = load_wide(in + 8 * i);
      check_and_store(low_words(value), excess<row::is_signed>(low_words(value), high_words(value)), i);
    } else if constexpr (row::bits < 8) {
      if (i % quad_size == 0)
        store_codes<u32>(bytes_of(out + i), load_codes<ZeroPoint>(in + bytes_for<ZeroPoint>(i)),
                         /*non_temporal=*/false);
      check_and_store(load(out + i), splat(0), i);
    } else {
      check_and_store(load_code<ZeroPoint>(in + bytes_for<ZeroPoint>(i)), splat(0), i);
    }
  }
  return first_invalid;
}

/// Stores chosen scales, which are fp32 numbers that `Scale` holds exactly.
template <class Scale>
faults store_scales(const span& work, const conversion& /*rule*/) {
  for_each_quad<float, Scale>(work, [&](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
    if constexpr (format<Scale>::is_signed) {
      store_floats<Scale, /*Stochastic=*/false, /*HasNaN=*/true>(out, load_floats<float>(in), no_dither(),
                                                                 /*saturates=*/false, /*non_temporal=*/false);
    } else {
      store_codes<byte>(out, each([](vec v) FEWBITS_HOT { return v >> 23; }, load_floats<float>(in)),
                        /*non_temporal=*/false);
    }
  });
  return 0;
}

/// Reads a span's factors, or its zero points. A per-tensor qparam stays in a register, `first`, since the compiler
/// must assume that any store changes the one in memory. Kernels do not declare readers const, because g++ 12 then
/// leaves them in memory.
struct qparam_reader {
  const u32* words;
  u64 start;
  u64 increment;
  broadcast kind;
  bool is_constant_in_step;
  cycle columns;
  vec first;
};

FEWBITS_INLINE qparam_reader reader_of(const u32* words, const span_qparams& found, broadcast kind) {
  return {words,
          found.start,
          found.increment,
          found.kind,
          found.is_constant_in_step,
          found.columns,
          /*first=*/splat(kind == broadcast::uniform ? *words : 0)};
}

/// The qparam of each element of the quad at element `i`. `position` is the qparam's index in 32.32 fixed point.
template <broadcast Broadcast>
FEWBITS_INLINE quad qparams_at(const qparam_reader& params, i64 i) {
  const u32* const column = params.words;
  const i64 place = lanes == 1 && params.kind == broadcast::each ? params.columns.at(i) : i;
  const u64 position = params.start + static_cast<u64>(place) * params.increment;
  const auto qparam = [&](int start) FEWBITS_HOT {
    if constexpr (Broadcast == broadcast::uniform) {
      return params.first;
    } else if constexpr (Broadcast == broadcast::each) {
      return load(column + params.columns.at(i) + start);
    } else if constexpr (Broadcast == broadcast::aligned) {
      return splat(column[(position + static_cast<u64>(start / max_lanes * max_lanes) * params.increment) >> 32]);
    } else {
      // Groups may end inside a vector, so each lane computes its own index and looks it up. Groups have at least 5
      // elements, so one load of `lookup_size` qparams serves 4 times as many elements. A lane holds its index in 6.26
      // fixed point, with the fraction rounded up, which leaves room for that many qparams.
      const int served = start % (4 * lookup_size);
      const u64 ahead = static_cast<u64>(start - served) * params.increment;
      const vec ramp =
          (lane_numbers() + splat(static_cast<u32>(served))) * splat(static_cast<u32>(params.increment >> 6) + 1) +
          splat(1);
      const vec fraction = (splat(static_cast<u32>(position)) + splat(static_cast<u32>(ahead))) >> 6;
      return lookup(column + ((position + ahead) >> 32), (fraction + ramp) >> 26);
    }
  };
  if constexpr (Broadcast == broadcast::any) {
    if (params.kind == broadcast::aligned) return qparams_at<broadcast::aligned>(params, i);
    if (params.kind == broadcast::each) return qparams_at<broadcast::each>(params, i);
  }
  if constexpr (Broadcast == broadcast::aligned && quad_size == max_step) {
    if (params.is_constant_in_step) return each(qparam, four<int>{});
  }
  return each(qparam, starts);
}

/// The form of a kernel that is compiled to serve `Broadcast`. With one lane, `ragged` is as quick as the others, so it
/// serves them all.
template <broadcast Broadcast, bool IsUniform>
constexpr broadcast compiled = IsUniform    ? broadcast::uniform
                               : lanes == 1 ? broadcast::ragged
                                            : Broadcast;
