// Turns each batch's extremes into stored parameters, and quantizes the batch while it is still in the cache.
#pragma once

#include "../kernels/keep_finite.hpp"
#include "coding.hpp"
#include "measure.hpp"

namespace fewbits::detail {
namespace {

struct chooser {
  checked_choice choice;
  checked_scheme scheme;
  recipe_kernel* kernel;
  decltype(&scalar::any_peak_above) any_peak_above;
  conversion_kernel* store_scales;
  conversion_kernel* store_zero_points;
};

constexpr i64 stored_at_once = 512;

/// Returns the position of the first scale that is too large to store, or `count`.
FEWBITS_INLINE i64 apply_recipe(const chooser& plan, extremes ranges, i64 count, chosen_params out) {
  const i64 valid = plan.kernel(ranges, count, plan.choice.rule, out);
  if (FEWBITS_RARELY(plan.any_peak_above(ranges, valid, safe_peak(plan.choice)))) {
    keep_finite(plan.choice, ranges, valid, out);
  }
  return valid;
}

/// Stores 32-bit lanes as elements of `array`.
FEWBITS_NOINLINE inline void store_lanes(conversion_kernel* kernel, const u32* lanes, const layout& array, i64 first,
                                         i64 count) {
  alignas(cache_line) byte buffer[8 * stored_at_once];
  const span direct = span_at(array, first);
  const bool is_direct = direct.length >= count && count % granule == 0;
  kernel({bytes_of(lanes), is_direct ? direct.start : buffer, align_up(count, granule), nullptr, {}}, {});
  if (!is_direct) scatter(array, first, count, buffer);
}

/// The verdict for a scale that is too large to store is one more than its index.
FEWBITS_NOINLINE inline verdict choose_batch(const chooser& plan, const batch& part, extremes ranges) {
  alignas(cache_line) u32 scales[stored_at_once];
  alignas(cache_line) u32 zeros[stored_at_once];
  alignas(cache_line) u64 exact_scales[stored_at_once];
  for (i64 done = 0; done < part.groups; done += stored_at_once) {
    const i64 count = lesser(stored_at_once, part.groups - done);
    const i64 first = part.first_group + done;
    const i64 last_granule = align_down(count - 1, granule);
    clear_bytes(scales + last_granule, 4 * granule);
    clear_bytes(zeros + last_granule, 4 * granule);
    const i64 valid = apply_recipe(plan, from_group(ranges, done), count, {scales, zeros, exact_scales});
    if (valid < count) return static_cast<u64>(first + valid) + 1;
    if (plan.choice.method == recipe::executorch && plan.scheme.scales.bits == 64) {
      scatter(plan.scheme.scales, first, count, exact_scales);
    } else {
      store_lanes(plan.store_scales, scales, plan.scheme.scales, first, count);
    }
    if (plan.scheme.has_zero_points) store_lanes(plan.store_zero_points, zeros, plan.scheme.zero_points, first, count);
  }
  return no_fault;
}

/// `MayVary` says that the call has the `recipe` option.
template <bool MayVary, class Grouping, class Scales, class ZeroPoints, scheme_family Family>
void set_kernels(const grouped_scheme<Grouping, Scales, ZeroPoints, Family>& /*scheme*/, isa set, chooser& plan) {
  if constexpr (Family == scheme_family::mx) {
    plan.kernel = FEWBITS_KERNEL(set, choose_mx);
  } else if constexpr (Family == scheme_family::nvfp4) {
    plan.kernel = FEWBITS_KERNEL(set, choose_nvfp4);
  } else {
    plan.kernel = FEWBITS_KERNEL(set, choose_affine);
    if constexpr (MayVary) {
      if (plan.choice.method == recipe::executorch) plan.kernel = FEWBITS_KERNEL(set, choose_executorch);
    }
  }
  plan.store_scales = FEWBITS_KERNEL(set, store_scales<element_t<Scales>>);
  if constexpr (!std::is_same_v<ZeroPoints, no_zero_points>) {
    plan.store_zero_points = FEWBITS_KERNEL(set, resize_integers<element_t<ZeroPoints>>);
  }
}

/// One group needs no vectors, and its types are known only at run time.
template <bool MayVary>
void set_kernels(const per_tensor& /*scheme*/, isa /*set*/, chooser& plan) {
  plan.kernel = scalar::choose_affine;
  if constexpr (MayVary) {
    if (plan.choice.method == recipe::executorch) plan.kernel = scalar::choose_executorch;
  }
}

FEWBITS_NOINLINE inline verdict choose_one(const chooser& plan, const element_type& scale_type, extremes range) {
  u32 scale = 0;
  u32 zero = 0;
  u64 exact = 0;
  if (apply_recipe(plan, range, 1, {&scale, &zero, &exact}) == 0) return 1;
  if (scale_type.bits != 64) {
    exact = spec::recode(scale, type_of<float>, scale_type);
  } else if (plan.choice.method != recipe::executorch) {
    exact = strict::bits(strict::to_double(bit_cast<float>(scale)));
  }
  const i64 zero_point = static_cast<i32>(zero);
  scatter(plan.scheme.scales, 0, 1, &exact);
  scatter(plan.scheme.zero_points, 0, 1, &zero_point);
  return no_fault;
}

inline status finish_choosing(verdict outcome, const measurement& task, const tensor& values,
                              const scheme_arguments& arrays, const chooser& plan) {
  if (outcome == saw_non_finite) return find_non_finite(task, values);
  if (outcome != no_fault) return {errc::scale_overflow, outcome - 1};
  if (plan.scheme.has_zero_points) clear_padding(arrays.zero_points, plan.scheme.zero_points);
  return {};
}

/// Chooses every group's parameters. `In` is the type of the job's first tensor.
template <class In, unsigned Given, class Scheme>
status choose_all(const job& work, const scheme_arguments& arrays, const chooser& plan) {
  job alone = work;
  alone.operand_count = 1;
  alone.is_in_place = false;
  grouping by = plan.scheme.by;
  grid groups = plan.scheme.groups;
  if constexpr (std::is_same_v<In, range>) {
    view_as_floats(alone.layouts[0]);
  } else {
    permute_groups(alone, by, groups);
  }
  using value = std::conditional_t<std::is_same_v<In, range>, float, In>;
  const measurement task =
      measurement_of<value, (Given & option::on_non_finite) != 0>(alone, groups, plan.choice.on_non_finite);
  const verdict outcome = measure_into(task, [&](const batch& part, extremes ranges) {
    if constexpr (is_per_tensor<Scheme>) {
      return choose_one(plan, arrays.scale_type, ranges);
    } else {
      return choose_batch(plan, part, ranges);
    }
  });
  return finish_choosing(outcome, task, work.operands[0].source, arrays, plan);
}

/// Checks the scheme and the options for choosing. `Given` has the bits of the call's options.
template <class In, unsigned Given, class Scheme>
status plan_choice(const element_type& code, const Scheme& scheme, const scheme_arguments& arrays, const job& work,
                   const options& list, chooser& plan) {
  FEWBITS_TRY(check_choice(type_of<In>, code, arrays, list, plan.choice));
  if constexpr (std::is_same_v<In, range>) {
    FEWBITS_TRY(check_scheme_for_ranges(arrays, work, plan.choice, plan.scheme));
  } else {
    FEWBITS_TRY(check_scheme(arrays, work, true, plan.scheme));
  }
  set_kernels<(Given & option::rule) != 0>(scheme, work.set, plan);
  plan.any_peak_above = FEWBITS_KERNEL(work.set, any_peak_above);
  return {};
}

/// Whether quantizing each batch at once is safe and saves a trip to memory.
FEWBITS_NOINLINE inline bool can_fuse(const job& work, const checked_scheme& scheme) {
  constexpr i64 most_cached_elements = i64{1} << 18;
  if (work.is_in_place || work.count == 0 || row_stride(work.layouts[0]) != 1 || row_stride(work.layouts[1]) != 1)
    return false;
  const batching batches(scheme.groups, work.count);
  // Threads could share a byte of packed zero points while they read them back.
  const bool is_packed = scheme.has_zero_points && scheme.zero_points.bits < 8;
  const bool threaded = uses_threads(work.threads, work.count);
  return batches[0].rows * batches[0].width <= most_cached_elements &&
         !(threaded && (is_packed || batches.count() < least_shared_batches));
}

template <class Stage, class Plan>
FEWBITS_NOINLINE void quantize_batch(const job& work, const Plan& plan, const batch& part) {
  Stage step(plan, work);
  step.step().table().stop_at(part.first_group + part.groups);
  const i64 length = plan.step.table.scheme.groups.row_length;
  const i64 joined = part.width == length ? part.rows : 1;
  for (i64 row = 0; row < part.rows; row += joined) {
    const i64 position = (part.first_row + row) * length + part.first_column;
    walk(work, step, position, position + joined * part.width, pass::normal);
  }
  finish_walking(work);
}

template <class In, class Code, unsigned Given, class Scheme>
FEWBITS_NOINLINE status run_dynamic_job(const operand* operands, const Scheme& scheme, const options& list,
                                        const coding_kernels& kernels) {
  constexpr bool is_stochastic = (Given & option::draws) != 0;
  using stage_type = step_stage<step_for<Scheme>, is_stochastic>;
  job work;
  FEWBITS_TRY(check_job(work, operands, 2, list));
  stage_plan<step_for<Scheme>> plan;
  plan.step.kernels = kernels;
  FEWBITS_TRY(check_codes(type_of<Code>, list, plan.step.rule));
  FEWBITS_TRY(prepare_draws<is_stochastic>(list, work, plan.random));
  const scheme_arguments arrays = describe_scheme(scheme);
  chooser choosing;
  FEWBITS_TRY(plan_choice<In, Given>(type_of<Code>, scheme, arrays, work, list, choosing));
  if constexpr (is_stochastic) FEWBITS_TRY(check_noise_apart(plan.random, choosing.scheme));
  plan.step.rule.reports_non_finite = false;
  const table_use use = use_for<Code>(true, plan.step.rule);
  if constexpr (is_per_tensor<Scheme>) {
    FEWBITS_TRY(choose_all<In, Given, Scheme>(work, arrays, choosing));
    FEWBITS_TRY(plan_table(scheme, use, plan.step.table));
  } else {
    plan.step.table.scheme = choosing.scheme;
    set_table_rules(scheme, use, work.set, plan.step.table);
    if (can_fuse(work, choosing.scheme)) {
      arrange(work, plan.step.table, full_window, false);
      choose_streaming(work);
      const measurement task = measurement_of<In, (Given & option::on_non_finite) != 0>(work, choosing.scheme.groups,
                                                                                        choosing.choice.on_non_finite);
      const verdict outcome = measure_into(task, [&](const batch& part, extremes ranges) {
        const verdict chosen = choose_batch(choosing, part, ranges);
        if (chosen == no_fault) quantize_batch<stage_type>(work, plan, part);
        return chosen;
      });
      clear_padding(operands[1].source, work.layouts[1]);
      return finish_choosing(outcome, task, operands[0].source, arrays, choosing);
    }
    FEWBITS_TRY(choose_all<In, Given, Scheme>(work, arrays, choosing));
  }
  arrange(work, plan.step.table, full_window, !is_stochastic);
  return execute<stage_type>(work, plan);
}

}  // namespace
}  // namespace fewbits::detail
