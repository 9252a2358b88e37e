// Plans error-compensated rounding, into codes under a scheme or into ggml's blocks.
#pragma once

#include "../kernels/compensation/dispatch.hpp"
#include "../run/swept_formats.hpp"
#include "blocks.hpp"
#include "coding.hpp"

namespace fewbits::detail {
namespace {

/// The type by which `round_column` knows `Code` under a mapping. All small integers share their kernels.
template <class Code, mapping Mapping>
using rounded_as = std::conditional_t<Mapping != mapping::integer_zero, mapped_code<i32, Mapping>,
                                      std::conditional_t<is_small_integer<Code>, lane_code, Code>>;

/// The integers that have the bits of `Code`.
template <class Code>
using stored_as = std::conditional_t<format<Code>::is_integer, Code,
                                     std::conditional_t<format<Code>::bits == 4, uint4x2, std::uint8_t>>;

template <class In>
conversion_kernel* widening_of([[maybe_unused]] isa target) {
  if constexpr (std::is_same_v<In, float>) {
    return nullptr;
  } else {
    return FEWBITS_KERNEL(target, convert<In, float, 0, /*MayCheck=*/false>);
  }
}

inline sweeper make_sweeper(isa target, conversion_kernel* widen, column_rounder* round, conversion_kernel* narrow) {
  return {FEWBITS_KERNEL(target, sweepers), FEWBITS_KERNEL(target, transpose), widen, round, narrow};
}

/// `request` is for quantizing, and `values` is the weights' type.
template <class Source>
status compensate_codes(general_path& path, const options& opts, const element_type& values,
                        coding_request<Source> request, const sweeper& by, const sweep_arguments& given) {
  checked_sweep sweep;
  qrange codes{};
  coding_plan<Source> there, back;
  FEWBITS_TRY(check_sweep(given, path, path.layouts[1], sweep));
  FEWBITS_TRY(check_codes(*request.code, opts, codes));
  FEWBITS_TRY(plan_coding(path, opts, request, codes, there));
  request.does = direction::dequantize;
  FEWBITS_TRY(plan_coding(path, opts, request, codes, back));
  constexpr bool has_arrays = !std::is_same_v<Source, per_tensor_source>;
  if constexpr (has_arrays) {
    // A block that its scale marks as NaN would spoil the rest of its row.
    there.source.rule.allows_nan = false;
    there.source.may_hold_bad_scales = true;
  }
  FEWBITS_TRY(check_qparams_of(there.source));
  if constexpr (has_arrays) FEWBITS_TRY(check_workspace_apart(sweep, there.source.scheme));
  FEWBITS_TRY(take_order(sweep));
  return sweep_into_codes(path, values, sweep, by, there, back.source);
}

template <class In, class Code, class Scheme>
status plan_compensated_codes(general_path& path, const options& opts, const Scheme& scheme,
                              const sweep_arguments& given) {
  const isa target = opts.target;
  const sweeper by = make_sweeper(target, widening_of<In>(target),
                                  FEWBITS_KERNEL(target, round_column<rounded_as<Code, mapping_of<Scheme>>>),
                                  FEWBITS_KERNEL(target, resize_integers<stored_as<Code>>));
  return compensate_codes(path, opts, type_of<In>, request_side<Code>(target, scheme, direction::quantize), by, given);
}

template <class Format>
column_rounder* block_rounder(isa target) {
  constexpr mapping maps = Format::has_table    ? mapping::book
                           : Format::has_offset ? mapping::offset
                                                : mapping::integer_zero;
  using code = std::conditional_t<Format::method == fitting::power, e2m1x2, std::uint8_t>;
  return FEWBITS_KERNEL(target, round_column<rounded_as<code, maps>>);
}

/// `plan` lacks only its layouts.
inline status compensate_blocks(general_path& path, isa target, encoding_plan& plan, const swept_blocks& format,
                                conversion_kernel* widen, column_rounder* round, const tensor& blocks,
                                const tensor& weights, const sweep_arguments& given) {
  checked_sweep sweep;
  FEWBITS_TRY(check_encoding(blocks, plan.type.length, weights, path, plan.blocks, plan.weights));
  FEWBITS_TRY(check_sweep(given, path, plan.blocks, sweep));
  if (weights.bits != 0 && overlaps(plan.weights, sweep.workspace)) return errc::overlap;
  FEWBITS_TRY(take_order(sweep));
  FEWBITS_TRY(encode_by(path, plan, blocks, weights));
  const sweeper by = make_sweeper(target, widen, round, FEWBITS_KERNEL(target, resize_integers<std::uint8_t>));
  return sweep_into_blocks(path, plan, sweep, by, format);
}

template <class In, class Format, bool IsWeighted>
status plan_compensated_blocks(general_path& path, const options& opts, const tensor& blocks, const tensor& weights,
                               const sweep_arguments& given) {
  encoding_plan plan = encoding_plan_for<In, Format, IsWeighted>(opts.target);
  return compensate_blocks(path, opts.target, plan, swept_blocks_of<Format>, widening_of<In>(opts.target),
                           block_rounder<Format>(opts.target), blocks, weights, given);
}

}  // namespace
}  // namespace fewbits::detail
