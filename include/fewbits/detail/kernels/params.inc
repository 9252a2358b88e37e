// Parameter tables: filling them from the caller's scales and zero points, and reading them beside the elements.

/// Fills table entries, and returns the position of the first invalid scale, or `count`.
template <class Scale>
i64 prepare_scales(const byte* in, u32* out, i64 count, scale_rule rule) {
  // Block formats keep NaN in a scale to mark the whole block.
  constexpr bool allows_nan = format<Scale>::bits == 8;
  i64 first_invalid = count;
  for (i64 i = 0; i < count; i += lanes) {
    vec scale = load_float<Scale>(in + bytes_for<Scale>(i));
    const vec size = magnitude(scale);
    const vec span = splat((allows_nan ? fp32_magnitude : fp32_largest) - rule.least);
    const vec invalid = max_unsigned(size - splat(rule.least), span) ^ span;
    if (FEWBITS_RARELY(any_bit(invalid))) first_invalid = lesser(first_invalid, i + first_set_lane(invalid));
    if (rule.inverts) {
      scale = fdiv(splat(rule.outer_inverse), scale);
    } else if (allows_nan) {
      scale = fmul(splat(rule.outer), scale);
    }
    store(out + i, scale);
  }
  return first_invalid;
}

/// Fills table entries, and returns the position of the first invalid zero point, or `count`.
template <class ZeroPoint>
i64 prepare_zero_points(const byte* in, u32* out, i64 count, zero_point_rule rule) {
  using row = format<ZeroPoint>;
  // An unsigned number that reads as negative is too large for every code.
  const vec lowest = splat_signed(row::is_signed ? rule.lowest : 0);
  i64 first_invalid = count;
  const auto prepare = [&](vec value, vec invalid, i64 i) FEWBITS_HOT {
    invalid = invalid | (clamp_signed(value, lowest, splat_signed(rule.highest)) ^ value);
    if (FEWBITS_RARELY(any_bit(invalid))) first_invalid = lesser(first_invalid, i + first_set_lane(invalid));
    store(out + i, value - splat(rule.bias));
  };
  if constexpr (row::bits < 8) {
    for (i64 i = 0; i < count; i += tile)
      store_codes<u32>(bytes_of(out + i), load_codes<ZeroPoint>(in + bytes_for<ZeroPoint>(i)), false);
  }
  for (i64 i = 0; i < count; i += lanes) {
    if constexpr (row::bits == 64) {
      const wide value = load_wide(in + 8 * i);
      prepare(low_words(value), excess<row::is_signed>(low_words(value), high_words(value)), i);
    } else if constexpr (row::bits < 8) {
      prepare(load(out + i), splat(0), i);
    } else {
      prepare(load_code<ZeroPoint>(in + bytes_for<ZeroPoint>(i)), splat(0), i);
    }
  }
  return first_invalid;
}

/// Stores chosen scales, which are fp32 numbers that `Scale` holds exactly, or its own 8-bit patterns.
template <class Scale>
faults store_scales(const run& work, conversion rule) {
  if constexpr (format<Scale>::bits == 8) {
    return resize_integers<byte>(work, rule);
  } else {
    for_each_tile<float, Scale>(work, [&](const byte* in, byte* out, i64 /*i*/) FEWBITS_HOT {
      store_floats<Scale, false, false>(out, load_floats<float>(in), nullptr, false, false);
    });
    return 0;
  }
}

/// With one lane, `ragged` is as quick as the other spreads of a table, so only it is compiled.
template <spread Spread>
constexpr spread compiled = lanes == 1 && Spread != spread::uniform ? spread::ragged : Spread;

/// One column of a table. It keeps a uniform entry in a register, since any store might be thought to change it.
/// g++ 12 leaves const ones in memory, so kernels do not declare them so.
struct table_column {
  const u32* words;
  u64 position;
  u64 step;
  vec first;
};

FEWBITS_INLINE table_column column_of(const u32* words, const param_run& table, spread kind) {
  return {words, table.position, table.step, splat(kind == spread::uniform ? *words : 0)};
}

/// The entries for the tile at element `i`.
template <spread Spread>
FEWBITS_INLINE quad entries(const table_column& params, i64 i) {
  const u32* const column = params.words;
  const u64 position = params.position + static_cast<u64>(i) * params.step;
  const auto entry = [&](int start) FEWBITS_HOT {
    if constexpr (Spread == spread::uniform) {
      return params.first;
    } else if constexpr (Spread == spread::each) {
      return load(column + i + start);
    } else if constexpr (Spread == spread::aligned) {
      return splat(column[(position + static_cast<u64>(start / widest_lanes * widest_lanes) * params.step) >> 32]);
    } else {
      // 26 bits of each fraction, rounded up, leave room for a tile's worth of entries in a 32-bit lane.
      const vec ramp =
          (lane_numbers() + splat(static_cast<u32>(start))) * splat(static_cast<u32>(params.step >> 6) + 1);
      const vec fraction = splat((static_cast<u32>(position) >> 6) + 1);
      return lookup(column + (position >> 32), shift_right<26>(fraction + ramp));
    }
  };
  return each(entry, starts);
}
