// Decoding fp8, fp6 and fp4 in byte lanes. bf16 holds all their values, and lookups give the two bytes of its pattern.
// Each operation then serves a whole quad, where in 32-bit lanes it would serve a quarter of one.

/// The types that vector targets decode, and encode from bf16, in narrow lanes.
template <class T>
constexpr bool has_byte_kernels = lanes > 1 && fits_byte_tables<T>();

/// The bf16 pattern of 2^`exponent`.
FEWBITS_INLINE constexpr u32 bf16_power(int exponent) { return static_cast<u32>(127 + exponent) << 7; }

FEWBITS_INLINE constexpr u32 in_both_halves(u32 half) { return 0x10001 * half; }

FEWBITS_INLINE vec magnitude_of_halves(vec x) { return x & splat(0x7FFF7FFF); }

/// Whether a quad of bf16 numbers has a NaN or an infinity.
FEWBITS_INLINE bool any_non_finite(const wide& x) {
  const vec largest = max_as<u16>(magnitude_of_halves(x.first), magnitude_of_halves(x.second));
  return any_common(largest + splat(0x00800080), splat(0x80008000));
}

/// Loads a quad of `T`, and returns the bf16 patterns of its values times 2^`Lift`. They are in order once they have
/// been widened to `Bits`. NaN keeps only its sign.
template <class T, int Bits, int Lift = 0>
FEWBITS_INLINE wide load_as_bf16(const byte* from) {
  using row = format<T>;
  static constexpr decoding_tables tables = decoding_tables_for<T>(Lift);
  if constexpr (row::bits == 4) {
    const vec codes = load_nibbles<Bits>(from);
    return interleave<byte>(lookup_bytes(tables.low, codes), lookup_bytes(tables.high, codes));
  } else {
    constexpr int shift = 7 - row::mantissa_bits;
    const vec codes = in_interleaving_order<Bits>(load(from));
    const vec turned = add_bytes(codes, splat_byte(special_codes<T>)) & splat_byte(row::magnitude_mask);
    vec index = min_as<byte>(turned, splat_byte(row::has_negative_zero ? 15 : 14));
    if constexpr (!row::has_negative_zero) index = index + min_as<byte>(codes ^ splat_byte(0x80), splat_byte(1));
    const vec sum = turned + lookup_bytes(tables.low, index);
    const vec high = add_bytes(sum >> (8 - shift) & splat_byte(0xFF >> (8 - shift)), lookup_bytes(tables.high, index));
    return interleave<byte>(sum << shift & splat_byte(0xFF << shift),
                            high | (codes << (7 - row::magnitude_bits) & splat_byte(0x80)));
  }
}

/// The same as fp32.
template <class T>
FEWBITS_INLINE quad load_small_floats(const byte* from) {
  const wide patterns = load_as_bf16<T, 32>(from);
  const wide front = interleave<u16>(splat(0), patterns.first);
  const wide back = interleave<u16>(splat(0), patterns.second);
  return {front.first, front.second, back.first, back.second};
}
