// Loading any element type into 32-bit or 64-bit lanes.

/// One vector of elements from 8 to 32 bits wide: integers extended by their sign, floats as patterns.
template <class T>
FEWBITS_INLINE vec load_code(const byte* from) {
  if constexpr (format<T>::bits == 32) {
    return load(from);
  } else {
    return load_extended<std::conditional_t<format<T>::is_integer, T, unsigned_of<format<T>::bits>>>(from);
  }
}

/// The same for a quad, whose elements may also be packed several to a byte.
template <class T>
FEWBITS_INLINE quad load_codes(const byte* from) {
  using row = format<T>;
  if constexpr (row::bits >= 8) {
    return each([&](int start) FEWBITS_HOT { return load_code<T>(from + bytes_for<T>(start)); }, starts);
  } else {
    // `(field ^ sign) - sign` extends the sign.
    const vec sign = splat(row::is_integer && row::is_signed ? 1U << (row::bits - 1) : 0);
    const auto field = [&](int k)
                           FEWBITS_HOT { return load_fields<row::bits>(from, k) & splat((1U << row::bits) - 1); };
    return each([&](int k) FEWBITS_HOT { return (field(k) ^ sign) - sign; }, four<int>{0, 1, 2, 3});
  }
}

/// Converts bit patterns of the float type `T` to fp32, exactly.
template <class T>
FEWBITS_INLINE vec decode(vec code) {
  using row = format<T>;
  if constexpr (row::bias == 127 && row::is_signed) {
    return code << (32 - row::bits);
  } else if constexpr (!row::is_signed) {
    const vec power = max_signed(code << 23, splat(power_of_two<-126> / 2));
    return select(equal(code, splat(row::nan_code)), splat(fp32_nan), power);
  } else {
    const vec field = code & splat(row::magnitude_mask);
    const vec aligned = field << (23 - row::mantissa_bits);
    const vec as_normal = aligned + splat(power_of_two<-row::bias>);
    // `as_normal` gives a subnormal a leading 1 that it does not have. `as_subnormal` reads it one exponent higher and
    // subtracts that 1. It is the smaller of the two only for subnormals, so a minimum picks the right one.
    const vec as_subnormal = fsub(aligned + splat(power_of_two<1 - row::bias>), splat(power_of_two<row::min_exponent>));
    vec value = min_signed(as_normal, as_subnormal);
    if constexpr (row::has_infinity) {
      const vec infinity = splat(row::max_code + 1);
      const vec nan = row::bits == 16 ? aligned | splat(fp32_nan) : splat(fp32_nan);
      value = select(above(field, infinity), nan, select(equal(field, infinity), splat(fp32_infinity), value));
    } else if constexpr (row::has_nan) {
      value = select(equal(row::has_negative_zero ? field : code, splat(row::nan_code)), splat(fp32_nan), value);
    }
    return value | sign_of(code << (31 - row::magnitude_bits));
  }
}

/// One vector of floats that take whole bytes, as fp32.
template <class T>
FEWBITS_INLINE vec load_float(const byte* from) {
  if constexpr (std::is_same_v<T, double>) {
    return to_single(load_wide(from));
  } else if constexpr (is_native<T>) {
    return load_native<T>(from);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return load_high_halves(from);
  } else {
    return decode<T>(load_code<T>(from));
  }
}

/// A quad of any float type, as fp32.
template <class T>
FEWBITS_INLINE quad load_floats(const byte* from) {
  if constexpr (has_byte_kernels<T>) {
    return load_small_floats<T>(from);
  } else if constexpr (format<T>::bits < 8) {
    return each([](vec code) FEWBITS_HOT { return decode<T>(code); }, load_codes<T>(from));
  } else {
    return each([&](int start) FEWBITS_HOT { return load_float<T>(from + bytes_for<T>(start)); }, starts);
  }
}

/// One vector of floats that take whole bytes, as fp64.
template <class T>
FEWBITS_INLINE wide load_double(const byte* from) {
  if constexpr (std::is_same_v<T, double>) {
    return load_wide(from);
  } else {
    return to_double(load_float<T>(from));
  }
}

FEWBITS_INLINE four<wide> load_wides(const byte* from) {
  return each([&](int start) FEWBITS_HOT { return load_wide(from + 8 * start); }, starts);
}

FEWBITS_INLINE four<wide> to_doubles(const quad& x) {
  return {to_double(x.a), to_double(x.b), to_double(x.c), to_double(x.d)};
}
