// Draws and deferred tensors, by dtype.
#pragma once

#include "../generate.hpp"
#include "perform.hpp"

namespace fewbits::detail {
namespace {

inline status check_materializing(const any_view& out, options& opts) {
  FEWBITS_TRY(check_output(out, row_for(out).is_value));
  return check_any_options(opts, option::box);
}

inline conversion_kernel* storer_of_fp64(isa target, dtype type) {
  return FEWBITS_PICK(conversion_kernel*, T, type, value_types,
                      FEWBITS_KERNEL(target, convert<double, T, 0, /*MayCheck=*/true>));
}

}  // namespace

status linked::draws(const any_view& out, erased_options opts) {
  FEWBITS_TRY(check_output(out, out.type() == dtype::uint16));
  FEWBITS_TRY(check_any_options(opts, option::stream, option::random));
  any_general_path path(call_on(out, role::output));
  FEWBITS_TRY(path.start(opts));
  return plan_write_draws<option::stream>(path, opts);
}

status linked::materialize(const deferred& source, const any_view& out, erased_options opts) {
  FEWBITS_TRY(check_materializing(out, opts));
  conversion_kernel* const single = from_fp32(opts.target, out.type());
  const fill_kernels stores{row_for(out).element, single,
                            out.type() == dtype::fp64 ? storer_of_fp64(opts.target, dtype::fp64) : single};
  any_general_path path(call_on(out, role::output));
  FEWBITS_TRY(path.start(opts));
  return plan_fill(path, opts, source, stores);
}

status linked::materialize(const deferred_function<index_function>& source, const any_view& out, erased_options opts) {
  FEWBITS_TRY(check_materializing(out, opts));
  any_general_path path(call_on(out, role::output));
  FEWBITS_TRY(path.start(opts));
  return plan_fill(path, opts, source, storer_of_fp64(opts.target, out.type()));
}

}  // namespace fewbits::detail
