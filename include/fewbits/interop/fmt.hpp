// fmt formatters for the storage types, status, errc, isa, dtype and dims. Needs fmt 9 or later.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "../any_view.hpp"
#include "../isa.hpp"
#include "../value.hpp"

namespace fewbits::detail {

/// Prints the value as an fp32 number, and takes a float's format specification.
template <class T>
struct float_formatter : fmt::formatter<float> {
  FEWBITS_MEMBER auto format(T value, fmt::format_context& context) const {
    return fmt::formatter<float>::format(value_cast<float>(value), context);
  }
};

/// Prints "[first, second]", and applies the format specification to each element.
template <class T, class Row = detail::format<T>, class Number = std::conditional_t<Row::is_float, float, int>>
struct packed_formatter : fmt::formatter<Number> {
  FEWBITS_MEMBER auto format(T packed, fmt::format_context& context) const {
    for (int shift = 0; shift < 8; shift += Row::bits) {
      context.advance_to(fmt::format_to(context.out(), "{}", shift == 0 ? "[" : ", "));
      const int code = packed.bits >> shift & ((1 << Row::bits) - 1);
      context.advance_to(fmt::formatter<Number>::format(number(code), context));
    }
    return fmt::format_to(context.out(), "]");
  }

 private:
  FEWBITS_MEMBER static Number number(int code) {
    if constexpr (Row::is_float) {
      // e2m1 is e2m3 without its last two bits.
      return value_cast<float>(e2m3fn{static_cast<std::uint8_t>(code << 2)});
    } else {
      return code > Row::highest ? code - (1 << Row::bits) : code;
    }
  }
};

/// Prints `name(value)`, and takes a string's format specification.
template <class Enum>
struct name_formatter : fmt::formatter<const char*> {
  FEWBITS_MEMBER auto format(Enum value, fmt::format_context& context) const {
    return fmt::formatter<const char*>::format(name(value), context);
  }
};

/// Builds the whole text first, so that a string's format specification applies to all of it.
struct text_formatter : fmt::formatter<fmt::string_view> {
 protected:
  template <class... Arguments>
  FEWBITS_MEMBER auto write(fmt::format_context& context, fmt::string_view pattern,
                            const Arguments&... arguments) const {
    char text[256];
    const auto end = fmt::format_to_n(text, sizeof text, fmt::runtime(pattern), arguments...).out;
    return fmt::formatter<fmt::string_view>::format({text, static_cast<std::size_t>(end - text)}, context);
  }
};

}  // namespace fewbits::detail

#define FEWBITS_FORMATTER(type, base) \
  template <>                         \
  struct fmt::formatter<fewbits::type> : fewbits::detail::base<fewbits::type> {}

FEWBITS_FORMATTER(bf16, float_formatter);
FEWBITS_FORMATTER(f16, float_formatter);
FEWBITS_FORMATTER(e4m3fn, float_formatter);
FEWBITS_FORMATTER(e5m2, float_formatter);
FEWBITS_FORMATTER(e4m3fnuz, float_formatter);
FEWBITS_FORMATTER(e5m2fnuz, float_formatter);
FEWBITS_FORMATTER(e2m3fn, float_formatter);
FEWBITS_FORMATTER(e3m2fn, float_formatter);
FEWBITS_FORMATTER(e8m0fnu, float_formatter);
FEWBITS_FORMATTER(e2m1x2, packed_formatter);
FEWBITS_FORMATTER(int4x2, packed_formatter);
FEWBITS_FORMATTER(uint4x2, packed_formatter);
FEWBITS_FORMATTER(int2x4, packed_formatter);
FEWBITS_FORMATTER(uint2x4, packed_formatter);
FEWBITS_FORMATTER(isa, name_formatter);
FEWBITS_FORMATTER(dtype, name_formatter);

#undef FEWBITS_FORMATTER

/// Prints the message.
template <>
struct fmt::formatter<fewbits::errc> : fewbits::detail::text_formatter {
  FEWBITS_MEMBER auto format(fewbits::errc code, format_context& context) const {
    return write(context, "{}", fewbits::message(code));
  }
};

/// Prints the message, then " (index 7)" if the cause has a position.
template <>
struct fmt::formatter<fewbits::status> : fewbits::detail::text_formatter {
  FEWBITS_MEMBER auto format(fewbits::status outcome, format_context& context) const {
    return write(context, fewbits::has_position(outcome) ? "{} (index {})" : "{}", fewbits::message(outcome),
                 outcome.index);
  }
};

/// Prints "[2, 3]"; a list that was too long to keep ends in "...".
template <>
struct fmt::formatter<fewbits::dims> : fewbits::detail::text_formatter {
  FEWBITS_MEMBER auto format(const fewbits::dims& list, format_context& context) const {
    return write(context, list.size() > fewbits::max_rank ? "[{}, ...]" : "[{}]", fmt::join(list, ", "));
  }
};
