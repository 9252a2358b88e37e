// Checks the options that say where random numbers come from.
#pragma once

#include "call.hpp"

namespace fewbits::detail {
namespace {

struct random_source {
  u64 seed;
  u64 stream;
  int rounds;
  bool is_callers;
  layout places;  // of the caller's draws, or else of each element's index in the stream
};

/// Sets `places` to the positions of the job's elements in the global tensor.
FEWBITS_NOINLINE inline status check_box(const within& box, const job& work, layout& places) {
  u64 count = 0;
  FEWBITS_TRY(check_shape(box.global_shape, count, UINT64_MAX));
  if (!box.is_one_box) return errc::several_boxes;
  const std::size_t rank = box.global_shape.size();
  dims local = box.has_shape ? box.shape : work.shape;
  if (box.has_shape) {
    FEWBITS_TRY(check_shape(local, count));
    if (static_cast<i64>(count) != work.count || (!work.is_flat && local != work.shape)) return errc::shape_mismatch;
  } else if (rank == 1) {
    local = dims(work.count);
  } else if (work.is_flat && work.count <= 1) {
    local = box.global_shape;
    for (std::size_t d = 0; d < rank; ++d) local[d] = work.count;
  }
  if (box.offsets.size() != rank || local.size() != rank || static_cast<i64>(local.product()) != work.count) {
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

FEWBITS_COLD inline status check_noise(const noise& given, const job& work, layout& places) {
  const dims& shape = given.draws.shape();
  FEWBITS_TRY(check_tensor(describe(given.draws), false, places));
  if (places.count != work.count || (shape.size() != 1 && !work.is_flat && shape != work.shape)) {
    return errc::shape_mismatch;
  }
  return check_apart(work, places, false);
}

inline status check_randomness(const options& list, const job& work, random_source& source) {
  const stochastic random = list.random == nullptr ? stochastic{0, 0, 0} : *list.random;
  source.seed = random.seed;
  source.stream = random.stream;
  source.rounds = list.rounds == generator::philox7 ? 7 : 10;
  source.is_callers = list.own_draws != nullptr;
  if (source.is_callers) return check_noise(*list.own_draws, work, source.places);
  make_dense(source.places, nullptr, 0, 0, work.count);
  if (list.box != nullptr) FEWBITS_TRY(check_box(*list.box, work, source.places));
  source.places.first = wrapped_sum(source.places.first, static_cast<i64>(random.offset));
  return {};
}

}  // namespace
}  // namespace fewbits::detail
