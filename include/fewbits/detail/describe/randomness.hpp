// Checks the options that say where random numbers come from.
#pragma once

#include "rows.hpp"

namespace fewbits::detail {
namespace {

struct random_source {
  u64 seed;
  u64 stream;
  generator engine;
  bool is_callers;  // the draws come from `noise`
  layout places;    // of the caller's draws, or else of each element's index in the stream
};

/// Sets `places` to the positions of the call's elements in the global tensor.
FEWBITS_NOINLINE inline status check_box(const within& box, call_size call, layout& places) {
  u64 count = 0;
  FEWBITS_TRY(check_shape(box.global_shape, count, UINT64_MAX));
  if (!box.is_one_box) return errc::several_boxes;
  const std::size_t rank = box.global_shape.size();
  dims local = box.has_shape ? box.shape : shape_of(call);
  if (box.has_shape) {
    FEWBITS_TRY(check_shape(local, count));
    if (static_cast<i64>(count) != call.count || (call.shape != nullptr && local != *call.shape))
      return errc::shape_mismatch;
  } else if (rank == 1) {
    local = dims(call.count);
  } else if (call.shape == nullptr && call.count <= 1) {
    local = box.global_shape;
    for (std::size_t d = 0; d < rank; ++d) local[d] = call.count;
  }
  if (box.offsets.size() != rank || local.size() != rank || static_cast<i64>(local.product()) != call.count) {
    return errc::box_rank;
  }
  make_dense(places, nullptr, 0, 0, 1);
  for (std::size_t d = 0; d < rank; ++d) {
    if (box.offsets[d] < 0 || box.offsets[d] > box.global_shape[d] - local[d]) return errc::box_outside_tensor;
    i64 stride = 1;
    for (std::size_t inner = d + 1; inner < rank; ++inner) stride = wrapped_product(stride, box.global_shape[inner]);
    places.first = wrapped_sum(places.first, wrapped_product(box.offsets[d], stride));
    add_dimension(places, local[d], stride);
  }
  return {};
}

/// Sets `places` to the call's positions in a deferred tensor, of which `within` may name a box or a flat range.
inline status check_deferred_box(const dims& shape, const options& opts, call_size call, layout& places) {
  u64 count = 0;
  FEWBITS_TRY(check_shape(shape, count, UINT64_MAX));
  if (opts.box == nullptr) {
    make_dense(places, nullptr, 0, 0, call.count);
    return count == static_cast<u64>(call.count) && suits_call(shape, call) ? errc::ok : errc::shape_mismatch;
  }
  FEWBITS_TRY(check_box(*opts.box, call, places));
  const dims& global = opts.box->global_shape;
  return global == shape || (global.size() == 1 && global.product() == count) ? errc::ok : errc::shape_mismatch;
}

FEWBITS_NOINLINE inline status check_noise(const noise& given, const checked_call& call, layout& places) {
  FEWBITS_TRY(check_tensor(describe(given.draws), /*is_written=*/false, places));
  if (places.count != call.count || !suits_call(given.draws.shape(), call)) return errc::shape_mismatch;
  return check_apart(call, places, /*is_written=*/false);
}

FEWBITS_INLINE status check_noise(const noise& given, const contiguous_call& call, layout& places) {
  const bool is_contiguous =
      is_contiguous_array(call, rows_of(describe(given.draws), /*is_written=*/false), call.count, places);
  return is_contiguous && suits_call(given.draws.shape(), call) ? errc::ok : needs_general_path;
}

/// `OptionMask` has the bits of the options that the call may have, so that the checks of others are not compiled.
template <unsigned OptionMask, class Call>
FEWBITS_INLINE status check_randomness(const options& opts, const Call& call, random_source& source) {
  const stochastic random = opts.random == nullptr ? stochastic{0, 0, 0} : *opts.random;
  source.seed = random.seed;
  source.stream = random.stream;
  source.engine = opts.engine;
  source.is_callers = (OptionMask & option::own_draws) != 0 && opts.own_draws != nullptr;
  if (source.is_callers) return check_noise(*opts.own_draws, call, source.places);
  make_dense(source.places, nullptr, 0, 0, call.count);
  if ((OptionMask & option::box) != 0 && opts.box != nullptr) FEWBITS_TRY(check_box(*opts.box, call, source.places));
  source.places.first = wrapped_sum(source.places.first, static_cast<i64>(random.offset));
  return {};
}

}  // namespace
}  // namespace fewbits::detail
