// What all references build on: reading and writing one element at a time by its row-major position, and a checked
// call.
#pragma once

#include "../detail/describe/call.hpp"
#include "../detail/describe/signatures.hpp"
#include "../detail/platform/float_mode.hpp"
#include "../detail/platform/strict.hpp"
#include "numbers.hpp"

namespace fewbits::detail::spec {
namespace {

inline float single_from(u64 pattern) { return bit_cast<float>(static_cast<u32>(pattern)); }
inline number number_of(float value) { return decode(strict::bits(value), type_of<float>); }

/// The largest number that both fp32 and a float type hold.
inline float largest_single(const element_type& type) {
  return single_from(encode(decode(type.max_code, type), type_of<float>, no_draw, /*saturates=*/true));
}

/// The result of arithmetic, in which every NaN is the positive one.
inline number result_of(float value) {
  return strict::is_nan(value) ? number{kind::nan, /*is_negative=*/false, /*significand=*/0, /*exponent=*/0}
                               : number_of(value);
}

/// Splits a row-major position into one index for each dimension.
inline dims indices_of(i64 position, const dims& shape) {
  dims indices = shape;
  for (std::size_t d = shape.size(); d-- > 0; position /= shape[d]) indices[d] = position % shape[d];
  return indices;
}

/// A checked tensor and the type of its elements.
struct array {
  tensor source;
  element_type type;

  [[nodiscard]] i64 offset(i64 i) const {
    if (source.strides == nullptr) return i;
    const dims indices = indices_of(i, *source.shape);
    i64 sum = source.first;
    for (std::size_t d = 0; d < indices.size(); ++d) sum += indices[d] * (*source.strides)[d];
    return sum;
  }

  [[nodiscard]] u64 pattern(i64 i) const { return load_bits(source.data, offset(i), source.bits); }
  [[nodiscard]] number exact(i64 i) const { return decode(pattern(i), type); }
  [[nodiscard]] i64 integer(i64 i) const { return integer_value(pattern(i), type); }
  [[nodiscard]] float single(i64 i) const { return single_from(encode(exact(i), type_of<float>)); }
  [[nodiscard]] double wide(i64 i) const { return bit_cast<double>(encode(exact(i), type_of<double>)); }

  /// Stores the pattern of element `i`.
  void set(i64 i, u64 bits) const { store_bits(source.data, offset(i), source.bits, bits); }

  /// Clears the rest of the last byte of a whole packed tensor.
  void pad(i64 count) const {
    for (; source.strides == nullptr && count * source.bits % 8 != 0; ++count) set(count, 0);
  }
};

template <class Tensor>
array array_of(Tensor& source) {
  return {describe(source), type_of<std::conditional_t<holds_ranges<Tensor>, u64, element_t<Tensor>>>};
}

/// A call's tensors and options, with the checks that `perform` makes. While it lives, the thread is in the default
/// floating-point mode.
struct reference_call : checked_call {
  const options* opts;
  operand given[max_operands] = {};
  default_float_mode mode;

  explicit reference_call(const options& all) : checked_call{}, opts(&all) {}

  reference_call& with(const array& argument, role use) {
    given[operand_count++] = {argument.source, use};
    return *this;
  }

  status check() { return check_call(*this, given, operand_count, *opts); }
  status check(const array& in, const array& out) { return with(in, role::input).with(out, role::output).check(); }
  [[nodiscard]] bool has(unsigned wanted) const { return (opts->given & wanted) != 0; }
};

/// The first of `count` positions at which `fault_at` is not ok.
template <class Fault>
status first_fault(i64 count, Fault fault_at) {
  for (i64 i = 0; i < count; ++i) {
    if (const errc found = fault_at(i); found != errc::ok) return {found, static_cast<u64>(i)};
  }
  return {};
}

/// Sets each element to `pattern_at(i)`, in the direction that suits a call in place.
template <class Pattern>
status write_all(const checked_call& call, const array& out, Pattern pattern_at) {
  const bool is_backward = out.source.bits > call.layouts[0].bits;
  for (i64 k = 0; k < call.count; ++k) {
    const i64 i = is_backward ? call.count - 1 - k : k;
    out.set(i, pattern_at(i));
  }
  out.pad(call.count);
  return {};
}

}  // namespace
}  // namespace fewbits::detail::spec
