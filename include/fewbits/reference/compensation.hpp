// The scalar specification of `quantize_compensated` and `encode_compensated`. fewbits.hpp includes neither them nor
// this. They use the workspace too, but leave other bytes in it.
#pragma once

#include "../detail/describe/compensation.hpp"
#include "ggml.hpp"
#include "weights.hpp"

namespace fewbits::detail::spec {
namespace {

/// Takes the steps of one row after another.
class sweep {
 public:
  sweep(const array& in, const sweep_arguments& given) : in_(in), given_(given) {}

  status check_arguments(const checked_call& call, const layout& out) { return check_sweep(given_, call, out, sizes); }

  [[nodiscard]] status check_order() const {
    return first_fault(sizes.columns, [&](i64 j) {
      bool is_valid = column_of(j) >= 0 && column_of(j) < sizes.columns;
      for (i64 i = 0; i < j; ++i) is_valid = is_valid && column_of(i) != column_of(j);
      return is_valid ? errc::ok : errc::invalid_order;
    });
  }

  [[nodiscard]] status check_values() const {
    FEWBITS_TRY(check_finite(in_, sizes.rows * sizes.columns));
    return first_fault(sizes.columns * sizes.columns, [&](i64 position) {
      const i64 i = position / sizes.columns, j = position % sizes.columns;
      return j < i || (factor(i, j).is_finite() && (j > i || factor(i, j) > 0)) ? errc::ok : errc::invalid_factor;
    });
  }

  /// `round(x, column)` keeps the code for `x`, and returns its value.
  template <class Round>
  status take_steps(i64 row, Round round) const {
    for (i64 j = 0; j < sizes.columns; ++j) {
      const i64 position = row * sizes.columns + column_of(j);
      real sum;
      for (i64 i = 0; i < j; ++i) sum = strict::fma(single_from(word(errors, i)), factor(i, j).value, sum.value);
      const real weight = in_.single(position), corrected = weight - sum / factor(j, j);
      const real error = corrected.is_finite() ? round(corrected, column_of(j)) - weight : corrected;
      if (!error.is_finite()) return {errc::out_of_range, static_cast<u64>(position)};
      set_word(errors, j, error.bits());
    }
    return {};
  }

  /// Arrays in the workspace, with a word for each step or column.
  enum part { errors, scales, offsets, codes };

  [[nodiscard]] u32 word(part which, i64 i) const { return read_as<u32>(place_of(which, i)); }
  void set_word(part which, i64 i, u32 value) const { copy_bytes(place_of(which, i), &value, 4); }

  checked_sweep sizes{};

 private:
  [[nodiscard]] i64 column_of(i64 step) const { return array{given_.order, type_of<i32>}.integer(step); }

  [[nodiscard]] real factor(i64 i, i64 j) const {
    return read_as<float>(given_.factor.data + 4 * array{given_.factor, {}}.offset(i * sizes.columns + j));
  }

  [[nodiscard]] byte* place_of(part which, i64 i) const {
    return given_.workspace.data + given_.workspace.first + 4 * (which * sizes.columns + i);
  }

  array in_;
  sweep_arguments given_;
};

inline status quantize_with_compensation(const array& in, const array& out, const scheme_arguments& scheme,
                                         const sweep_arguments& given, const options& opts) {
  reference_call call(opts);
  sweep steps(in, given);
  coder codes(out.type, scheme);
  FEWBITS_TRY(call.check(in, out));
  FEWBITS_TRY(steps.check_arguments(call, call.layouts[1]));
  FEWBITS_TRY(codes.check_options(call));
  FEWBITS_TRY(codes.check_parameters(call, /*quantizes=*/true, /*allows_nan=*/false));
  if (!scheme.has_slots) {
    checked_scheme checked{};
    FEWBITS_TRY(check_scheme(scheme, call, /*is_chosen=*/false, checked));
    FEWBITS_TRY(check_workspace_apart(steps.sizes, checked));
  }
  FEWBITS_TRY(steps.check_order());
  FEWBITS_TRY(steps.check_values());
  for (i64 row = 0; row < steps.sizes.rows; ++row) {
    FEWBITS_TRY(steps.take_steps(row, [&](real x, i64 column) {
      const i64 i = row * steps.sizes.columns + column;
      const u64 code = codes.quantized(x.value, i, no_draw);
      out.set(i, code);
      return real(codes.dequantized(code, i));
    }));
  }
  out.pad(call.count);
  return {};
}

/// The code whose level is nearest to `v`. A tie goes to the even level, or in a table to the lower one.
inline int nearest_code(const block_kind& kind, real v) {
  if (kind.is_mxfp4())
    return static_cast<int>(encode(number_of(v.value), type_of<e2m1x2>, no_draw, /*saturates=*/true));
  if (!kind.has_table()) {
    const int lowest = kind.id == ggml::q8_0::type_id ? -127 : kind.lowest_level;
    return nearest_between(v, lowest, kind.level(kind.highest_code())) - kind.lowest_level;
  }
  int code = 0;
  while (code < 15 && v > real(kind.level(code) + kind.level(code + 1)) / 2) ++code;
  return code;
}

inline status encode_with_compensation(const array& in, const tensor& blocks, const block_kind& kind,
                                       const array& weights, const sweep_arguments& given, const options& opts) {
  reference_call call(opts);
  sweep steps(in, given);
  layout checked_blocks, checked_weights;
  FEWBITS_TRY(call.with(in, role::input).check());
  FEWBITS_TRY(check_encoding(blocks, kind.length, weights.source, call, checked_blocks, checked_weights));
  FEWBITS_TRY(steps.check_arguments(call, checked_blocks));
  if (call.has(option::weights) && overlaps(checked_weights, steps.sizes.workspace)) return errc::overlap;
  FEWBITS_TRY(steps.check_order());
  FEWBITS_TRY(encode_blocks(in, blocks, kind, weights, opts));
  FEWBITS_TRY(steps.check_values());
  const auto for_each_element = [&](i64 row, auto visit) {
    for (i64 first = 0; first < steps.sizes.columns; first += kind.length) {
      byte* const block = block_at(blocks, (row * steps.sizes.columns + first) / kind.length);
      block_parts parts = unpack_block(kind, block);
      for (int k = 0; k < kind.length; ++k) visit(parts, k, first + k);
      pack_block(kind, parts, block);
    }
  };
  for (i64 row = 0; row < steps.sizes.rows; ++row) {
    for_each_element(row, [&](const block_parts& parts, int k, i64 column) {
      const line group = line_of(kind, parts, k / kind.group_length);
      steps.set_word(sweep::scales, column, group.scale.bits());
      steps.set_word(sweep::offsets, column, group.offset.bits());
    });
    FEWBITS_TRY(steps.take_steps(row, [&](real x, i64 column) {
      const real scale = single_from(steps.word(sweep::scales, column));
      const real offset = single_from(steps.word(sweep::offsets, column));
      const int code = nearest_code(kind, (kind.sets() == 2 ? x - offset : x) * scale.inverse());
      steps.set_word(sweep::codes, column, static_cast<u32>(code));
      if (kind.is_mxfp4()) return scale * single_from(recode(static_cast<u64>(code), type_of<e2m1x2>, type_of<float>));
      return kind.sets() == 2 ? scale * kind.level(code) + offset : scale * kind.level(code);
    }));
    for_each_element(row, [&](block_parts& parts, int k, i64 column) {
      parts.codes[k] = static_cast<int>(steps.word(sweep::codes, column));
    });
  }
  return {};
}

}  // namespace
}  // namespace fewbits::detail::spec

namespace fewbits::reference {

/// Specifies `fewbits::quantize_compensated`.
template <class In, class Out, class Scheme, class Factor, class Order, class Workspace, class... Options>
static status quantize_compensated(In&& in, Out&& out, const Scheme& scheme, Factor&& factor, Order&& order,
                                   Workspace&& workspace, const Options&... items) {
  using namespace detail;
  if constexpr (accepts_compensated_codes<In, Out, Scheme, Factor, Order, Workspace, 0, Options...>()) {
    return spec::quantize_with_compensation(spec::array_of(in), spec::array_of(out), describe_scheme(scheme),
                                            {describe(factor), describe(order), describe(workspace)},
                                            gather_options(items...));
  } else {
    return {};
  }
}

/// Specifies `fewbits::encode_compensated`.
template <class In, class Blocks, class Factor, class Order, class Workspace, class... Options>
static status encode_compensated(In&& in, Blocks&& blocks, Factor&& factor, Order&& order, Workspace&& workspace,
                                 const Options&... items) {
  using namespace detail;
  if constexpr (accepts_compensated_blocks<In, Blocks, Factor, Order, Workspace, 0, Options...>()) {
    return spec::encode_with_compensation(
        spec::array_of(in), describe(blocks), spec::block_kind_of(element_t<Blocks>::type_id),
        {importance_among(items...), type_of<float>}, {describe(factor), describe(order), describe(workspace)},
        gather_options(items...));
  } else {
    return {};
  }
}

}  // namespace fewbits::reference
