// Draws and deferred tensors, by dtype.
#pragma once

#include "../generate.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

inline status check_materializing(const any_view& out, options& list) {
  FEWBITS_TRY(check_output(out, row_for(out).is_value));
  return admit_options(list, option::box);
}

inline conversion_kernel* storer_of_fp64(isa set, dtype type) {
  return FEWBITS_PICK(conversion_kernel*, T, type, value_types, FEWBITS_KERNEL(set, convert<double, T, 0, true>));
}

}  // namespace

status linked::draws(const any_view& out, erased_options list) {
  FEWBITS_TRY(check_output(out, out.type() == dtype::uint16));
  FEWBITS_TRY(admit_options(list, option::stream, option::random));
  return perform_any(call_on(out, role::output), list,
                     [](job& work, const options& same) { return plan_write_draws<option::stream>(work, same); });
}

status linked::materialize(const deferred& source, const any_view& out, erased_options list) {
  FEWBITS_TRY(check_materializing(out, list));
  conversion_kernel* const single = from_fp32(list.set, out.type());
  const fill_kernels stores{row_for(out).element, single,
                            out.type() == dtype::fp64 ? storer_of_fp64(list.set, dtype::fp64) : single};
  return perform_any(call_on(out, role::output), list,
                     [&](job& work, const options& same) { return fill(work, same, source, stores); });
}

status linked::materialize(const deferred_function<index_function>& source, const any_view& out, erased_options list) {
  FEWBITS_TRY(check_materializing(out, list));
  return perform_any(call_on(out, role::output), list, [&](job& work, const options& same) {
    return fill(work, same, source, storer_of_fp64(same.set, out.type()));
  });
}

}  // namespace fewbits::detail
