// Rounding bf16 to fp8, fp6 and fp4 in narrow lanes, under no scale or a power of two.
//
// Dividing by a power of two is a subtraction of patterns. So is measuring from the *floor*, the largest magnitude that
// rounds to zero. That distance is cut into two bytes, a cell and the place in it, and the rest is done on bytes.

/// The floors under the factors whose bf16 patterns are `factors`. A floor must be a normal number, so that every
/// subnormal bf16 lies under it; one of 0 is right only for zeros.
template <class T>
FEWBITS_INLINE vec floors_under(vec factors) {
  constexpr int exponent = format<T>::min_exponent - format<T>::mantissa_bits - 1;
  return saturating_sub<u16>(splat(in_both_halves(bf16_power(exponent) + bf16_power(0))), factors);
}

/// Rounds a quad of bf16 numbers to nearest in `T`, and stores it. NaN is treated as infinity.
template <class T, class NonTemporal>
FEWBITS_INLINE void store_from_bf16(byte* to, const wide& x, const wide& floors, bool saturates,
                                    NonTemporal non_temporal) {
  using row = format<T>;
  static constexpr rounding_tables tables = rounding_tables_for<T>();
  constexpr int shift = cell_bits<T>;
  const vec front = saturating_sub<u16>(magnitude_of_halves(x.first), floors.first);
  const vec back = saturating_sub<u16>(magnitude_of_halves(x.second), floors.second);
  const vec cell = pack_halves<byte>(shift_halves(front, shift), shift_halves(back, shift));
  const vec last_place = splat(in_both_halves((1U << shift) - 1));
  const vec place = pack_halves<byte>(front & last_place, back & last_place);
  const vec index = min_as<byte>(cell, splat_byte(15));
  vec codes = count_above(lookup_bytes(tables.first_code, index), place, lookup_bytes(tables.last_place, index));
  if constexpr (row::bits > 4) {
    // The tables end with the subnormals. A cell of normal numbers has two codes, of which the first is even. Counting
    // that way gives too little for a subnormal, as the tables do past their end, so the larger result is right.
    constexpr int half_code = 1 << (shift - 2);
    constexpr int surplus = row::mantissa_bits << row::mantissa_bits;
    const vec capped = min_as<byte>(cell, splat_byte(100));  // past every code, and doubles within a byte
    const vec count =
        count_above(count_above(capped + capped, place, splat_byte(half_code)), place, splat_byte(3 * half_code - 1));
    codes = max_as<byte>(codes, saturating_sub<byte>(count, splat_byte(surplus)));
    codes = min_as<byte>(codes, highest_codes<T>(saturates));
  }
  store_bytes<row::bits>(to, pairs_in_order(with_signs<T>(codes, pack_halves<std::int8_t>(x.first, x.second))),
                         non_temporal);
}
