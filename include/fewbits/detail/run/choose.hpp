// Choosing by the general route, a batch at a time.
#pragma once

#include "../describe/schemes.hpp"
#include "batches.hpp"
#include "storing.hpp"

namespace fewbits::detail {
namespace {

FEWBITS_NOINLINE inline status choose_all(const job& work, const checked_scheme& scheme, measure_kernel* measure,
                                          recipe_kernel* choose, const recipe_constants& rule, const storing& how) {
  // The verdict for a scale that is too large to store is one more than its index.
  const auto sink = [&](const batch& part, extremes ranges) {
    alignas(cache_line) u32 words[2][max_batch_groups];
    alignas(cache_line) u64 wide[max_batch_groups];
    const parameters chosen{words[0], words[1], wide};
    const i64 valid = choose(ranges, part.groups, rule, chosen);
    if (valid == recipe_saw_non_finite) return saw_non_finite;
    if (valid != part.groups) return static_cast<u64>(part.first_group + valid) + 1;
    store_parameters(how, chosen, part.groups, [&](int k, const void* elements) {
      scatter(k == 0 ? scheme.scales : scheme.zero_points, part.first_group, part.groups, elements);
    });
    return no_fault;
  };
  const verdict outcome = measure_input(work, scheme.by, scheme.groups, measure, sink);
  if (outcome == no_fault) return {};
  return outcome == saw_non_finite ? find_non_finite(work, measure) : status{errc::scale_overflow, outcome - 1};
}

}  // namespace
}  // namespace fewbits::detail
