// From a block's bit fields to its levels, in 32-bit lanes or in bytes.

/// Unpacks the bit fields of `lanes` elements of a block, from element `i`.
template <int Offset, int Bits, int Stripe>
FEWBITS_INLINE vec fields_at(plane<Offset, Bits, Stripe> where, const byte* block, int i) {
  if constexpr (Stripe == 1) {
    static_assert(Bits == 1);
    static constexpr u32 bits[] = {0x1,   0x2,   0x4,   0x8,   0x10,   0x20,   0x40,   0x80,
                                   0x100, 0x200, 0x400, 0x800, 0x1000, 0x2000, 0x4000, 0x8000};
    return min_unsigned((splat(read_as<u32>(block + Offset)) >> static_cast<byte>(i)) & load(bits), splat(1));
  } else {
    static_assert(Stripe >= max_lanes);
    const int shift = where.shift_of(i);
    const vec bytes = load_extended<byte>(block + where.byte_of(i));
    const vec shifted = shift == 0 ? bytes : bytes >> static_cast<byte>(shift);
    return shift + Bits == 8 ? shifted : shifted & splat((1U << Bits) - 1);
  }
}

template <class Low, class High>
FEWBITS_INLINE vec fields_at(planes<Low, High> /*where*/, const byte* block, int i) {
  return fields_at(Low{}, block, i) | fields_at(High{}, block, i) << Low::bits;
}

/// The levels of `lanes` elements of a block, from element `i`, as fp32.
template <class Format>
FEWBITS_INLINE vec levels_at(const byte* block, int i) {
  if constexpr (Format::code_flip != 0) {
    return to_float(load_extended<std::int8_t>(block + Format::codes::byte_of(i)));
  } else if constexpr (Format::method == fitting::power) {
    // ggml reads the code of -0 as +0.
    static constexpr float levels[16] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6};
    return lookup_16(reinterpret_cast<const u32*>(levels), fields_at(typename Format::codes{}, block, i));
  } else {
    const vec code = fields_at(typename Format::codes{}, block, i);
    return Format::has_table ? table_level(code) : to_float(code + splat_signed(Format::lowest_level));
  }
}

/// Whether to unpack a quad at a time in bytes, and widen those from a buffer. That repays the buffer if a code has two
/// planes or a table. AVX-512 needs only one operation for a table, and several to gather short blocks.
template <class Format>
constexpr bool unpacks_bytes = lanes == max_lanes
                                   ? has_two_planes<typename Format::codes>&& Format::groups > 1
                                   : lanes > 1 && (has_two_planes<typename Format::codes> || Format::has_table);

/// As `fields_at`, for the quad at element `i` of some blocks, and with a byte for each field.
template <class Format, int Offset, int Bits, int Stripe>
FEWBITS_INLINE vec field_bytes_at(plane<Offset, Bits, Stripe> where, const byte* blocks, int i) {
  const auto address = [&](int start) FEWBITS_HOT {
    return blocks + (i + start) / Format::length * Format::size + where.byte_of((i + start) % Format::length);
  };
  const auto shift = [&](int start) FEWBITS_HOT { return where.shift_of((i + start) % Format::length); };
  if constexpr (Stripe == 1) {
    static_assert(Bits == 1 && Format::length == 32);
    // Each lane takes four bits, and the product moves them to its four bytes.
    u64 bits = read_as<u32>(address(0)) >> shift(0);
    if constexpr (quad_size > 32) bits |= u64{read_as<u32>(address(32))} << 32;
    return (load_fields<4>(bytes_of(&bits), 0) & splat(15)) * splat(0x00204081) & splat_byte(1);
  } else {
    static_assert(Stripe >= 16);
    return gather_blocks(address, shift) & splat_byte((1 << Bits) - 1);
  }
}

template <class Format, class Low, class High>
FEWBITS_INLINE vec field_bytes_at(planes<Low, High> /*where*/, const byte* blocks, int i) {
  return field_bytes_at<Format>(Low{}, blocks, i) | field_bytes_at<Format>(High{}, blocks, i) << Low::bits;
}

/// The levels of that quad, as signed bytes.
template <class Format>
FEWBITS_INLINE vec level_bytes_at(const byte* blocks, int i) {
  const vec codes = field_bytes_at<Format>(typename Format::codes{}, blocks, i);
  if constexpr (Format::has_table) return lookup_bytes(bytes_of(iq4_levels<std::int8_t>), codes);
  return Format::lowest_level == 0 ? codes : add_bytes(codes, splat_byte(Format::lowest_level));
}
