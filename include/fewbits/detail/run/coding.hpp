// The step that quantizes or dequantizes under a scheme, and the planning of it.
#pragma once

#include "../describe/codes.hpp"
#include "../describe/signatures.hpp"
#include "param_table.hpp"
#include "stages.hpp"

namespace fewbits::detail {
namespace {

/// One kernel for each `spread`.
struct coding_kernels {
  coding_kernel* by_spread[4];
};

template <class Table>
class coding_step {
 public:
  struct plan {
    coding_kernels kernels;
    code_rule rule;
    typename Table::source table;
  };

  explicit coding_step(const plan& given) : table_(given.table), plan_(given) {}

  FEWBITS_NOINLINE faults apply(stretch rest) {
    faults found = 0;
    while (rest.work.count > 0) {
      const segment part = table_.next(rest.position, rest.work.count, rest.horizon);
      found |= plan_.kernels.by_spread[static_cast<int>(part.kind)](take_front(rest, part.count).work, part.params,
                                                                    plan_.rule);
    }
    return found;
  }

  Table& table() { return table_; }

 private:
  Table table_;
  const plan& plan_;
};

template <class Scheme>
constexpr bool is_per_tensor = std::is_same_v<bare_t<Scheme>, per_tensor>;

template <class Scheme, i64 Window = full_window>
using step_for = coding_step<std::conditional_t<is_per_tensor<Scheme>, uniform_table, param_table<Window>>>;

// The kernels that a scheme can need, from the start of a template-id that lacks the spread.
#define FEWBITS_SPREADS(Scheme, set, ...)                                                      \
  if constexpr (is_per_tensor<Scheme>) {                                                       \
    return {{FEWBITS_KERNEL(set, __VA_ARGS__, spread::uniform >), nullptr, nullptr, nullptr}}; \
  } else {                                                                                     \
    return {{nullptr, FEWBITS_KERNEL(set, __VA_ARGS__, spread::each >),                        \
             FEWBITS_KERNEL(set, __VA_ARGS__, spread::aligned >),                              \
             FEWBITS_KERNEL(set, __VA_ARGS__, spread::ragged >)}};                             \
  }

// clang-format off
template <class In, class Code, unsigned Features, class Scheme>
FEWBITS_INLINE coding_kernels quantize_kernels(isa set) { FEWBITS_SPREADS(Scheme, set, quantize_for<In, Code, Features) }

template <class Code, class Out, bool Adds, class Scheme>
FEWBITS_INLINE coding_kernels dequantize_kernels(isa set) { FEWBITS_SPREADS(Scheme, set, dequantize_for<Code, Out, Adds) }

template <class In, class Code, class Scheme>
FEWBITS_INLINE coding_kernels clipping_kernels(isa set) { FEWBITS_SPREADS(Scheme, set, count_clipped_for<In, Code) }
// clang-format on

#undef FEWBITS_SPREADS

template <class... Options>
constexpr unsigned features_for = (has_option<option::draws, Options...> ? feature::draws : 0) |
                                  (has_option<option::scaling, Options...> ? feature::division : 0) |
                                  (has_option<option::codes, Options...> ? feature::clamping : 0) |
                                  (has_option<option::on_non_finite, Options...> ? feature::reporting : 0);

/// What a table's entries are for.
struct table_use {
  zero_point_rule zero_points;
  bool has_zeros;
  bool quantizes;
  bool inverts;
};

template <class Code>
FEWBITS_INLINE table_use use_for(bool quantizes, const code_rule& rule) {
  constexpr element_type code = type_of<Code>;
  return {{static_cast<i32>(code.lowest), static_cast<i32>(code.highest),
           quantizes && is_small_integer<Code> ? integer_magic : 0},
          !code.is_float,
          quantizes,
          quantizes && !rule.divides};
}

/// Checks and prepares a scheme's one entry.
FEWBITS_INLINE status plan_table(const per_tensor& scheme, table_use use, uniform_table::source& table) {
  double given = 0;
  i64 zero_point = 0;
  FEWBITS_TRY(read_per_tensor(scheme, given, zero_point));
  const float scale = strict::to_single(given);
  const u32 size = strict::bits(scale) & fp32_magnitude;
  if (size > fp32_largest || (use.quantizes && size < power_of_two<-126>)) return errc::invalid_scale;
  if (zero_point < use.zero_points.lowest || zero_point > use.zero_points.highest) return errc::invalid_zero_point;
  table = {strict::bits(use.inverts ? strict::div(1.0F, scale) : scale),
           static_cast<u32>(zero_point) - use.zero_points.bias};
  return {};
}

FEWBITS_INLINE status plan_table(const per_tensor& scheme, table_use use, const job& /*work*/,
                                 uniform_table::source& table) {
  return plan_table(scheme, use, table);
}

/// Sets all of `table` but its scheme.
template <class Grouping, class Scales, class ZeroPoints, scheme_family Family>
void set_table_rules(const grouped_scheme<Grouping, Scales, ZeroPoints, Family>& scheme, table_use use, isa set,
                     table_source& table) {
  table.prepare_scales = FEWBITS_KERNEL(set, prepare_scales<element_t<Scales>>);
  if constexpr (!std::is_same_v<ZeroPoints, no_zero_points>) {
    table.prepare_zero_points = FEWBITS_KERNEL(set, prepare_zero_points<element_t<ZeroPoints>>);
  }
  constexpr u32 least = Family == scheme_family::affine ? power_of_two<-126> : 1;
  table.scales = {use.quantizes ? least : 0, strict::bits(scheme.tensor_scale),
                  strict::bits(strict::div(1.0F, scheme.tensor_scale)), use.inverts};
  table.zero_points = use.zero_points;
  table.has_zeros = use.has_zeros;
}

/// Checks a scheme's arrays and their values.
template <class Scheme>
status plan_table(const Scheme& scheme, table_use use, const job& work, table_source& table) {
  FEWBITS_TRY(check_scheme(describe_scheme(scheme), work, false, table.scheme));
  set_table_rules(scheme, use, work.set, table);
  return check_parameters(table);
}

/// Changes the use of a copy of a checked table.
template <class Scheme, class Source>
status replan_table(const Scheme& scheme, table_use use, isa set, Source& table) {
  if constexpr (is_per_tensor<Scheme>) {
    return plan_table(scheme, use, table);
  } else {
    set_table_rules(scheme, use, set, table);
    return {};
  }
}

/// Suits the order of the work to a table. `may_permute` says that nothing else depends on positions.
FEWBITS_INLINE void arrange(job& work, const uniform_table::source& /*table*/, i64 /*window*/, bool may_permute) {
  if (may_permute) use_memory_order(work);
}

FEWBITS_NOINLINE inline void arrange(job& work, table_source& table, i64 window, bool may_permute) {
  grid& groups = table.scheme.groups;
  if (may_permute) permute_groups(work, table.scheme.by, groups);
  if (groups.group_length % widest_lanes == 0) work.quantum = widest_lanes;
  if (groups.group_length == 1 && groups.group_rows > 1 && groups.row_length > window) {
    work.strip_row = groups.row_length;
    work.strip_width = window;
  }
}

/// Checks the arguments of `quantize` or `dequantize`, and runs the kernels.
template <class Code, bool Stochastic, class Scheme>
FEWBITS_NOINLINE status run_coding_job(const operand* operands, const Scheme& scheme, const options& list,
                                       bool quantizes, const coding_kernels& kernels) {
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<step_for<Scheme>> plan;
  plan.step.kernels = kernels;
  FEWBITS_TRY(check_codes(type_of<Code>, list, plan.step.rule));
  FEWBITS_TRY(prepare_draws<Stochastic>(list, work, plan.random));
  FEWBITS_TRY(plan_table(scheme, use_for<Code>(quantizes, plan.step.rule), work, plan.step.table));
  work.may_fail = plan.step.rule.reports_non_finite;
  arrange(work, plan.step.table, full_window, !Stochastic && !work.may_fail);
  return execute<step_stage<step_for<Scheme>, Stochastic>>(work, plan);
}

template <class Code, bool Stochastic, role Output, class In, class Out, class Scheme>
FEWBITS_INLINE status run_coding(In& in, Out& out, const Scheme& scheme, const options& list, bool quantizes,
                                 const coding_kernels& kernels) {
  const default_float_mode mode;
  if constexpr (is_per_tensor<Scheme> && !Stochastic && Output == role::output) {
    code_rule rule{};
    uniform_table::source table{};
    const auto call = [&](const run& work) FEWBITS_HOT {
      return kernels.by_spread[0](work, {&table.factor, &table.zero, 0, 0}, rule);
    };
    // A short call that fails is run again, and by then it may have written over a scale's tensor.
    if (per_tensor_access::scale(scheme).bits == 0 && check_codes(type_of<Code>, list, rule).ok() &&
        plan_table(scheme, use_for<Code>(quantizes, rule), table).ok() &&
        try_short_call(describe(in), describe(out), list, call)) {
      return {};
    }
  }
  const operand operands[] = {operand_of(in, role::input, list.set), operand_of(out, Output, list.set)};
  return run_coding_job<Code, Stochastic>(operands, scheme, list, quantizes, kernels);
}

}  // namespace
}  // namespace fewbits::detail
