// The C functions behind fewbits_torch. Each returns null, or the message of what went wrong.
#include <cstdint>
#include <fewbits/convert.hpp>
#include <fewbits/draws.hpp>
#include <fewbits/shard.hpp>
#include <vector>

namespace fb = fewbits;

/// Mirrors `IntList` in native.py.
struct int_list {
  const std::int64_t* values;
  std::int64_t size;
};

namespace {

// Beside a tensor dimension to shard, as in placements.py.
constexpr std::int64_t replicated = -1;
constexpr std::int64_t partial = -2;

fb::dims to_dims(int_list list) { return fb::dims::from(list.values, list.size); }

const char* explain(fb::status outcome) { return outcome.ok() ? nullptr : fb::message(outcome); }

std::vector<fb::placement> to_placements(int_list pairs) {
  std::vector<fb::placement> placements;
  for (std::int64_t i = 0; i + 1 < pairs.size; i += 2) {
    const std::int64_t dimension = pairs.values[i];
    const std::int64_t split_factor = pairs.values[i + 1];
    if (dimension == replicated) {
      placements.push_back(fb::placement::replicate());
    } else if (dimension == partial) {
      placements.push_back(fb::placement::partial());
    } else {
      placements.push_back(fb::placement::strided_shard(dimension, split_factor));
    }
  }
  return placements;
}

template <class T>
fb::view<T> slice(T* local, const fb::dims& strides, const fb::box& box) {
  std::int64_t first = 0;
  for (std::size_t d = 0; d < strides.size(); ++d) first += box.local_offsets[d] * strides[d];
  return {local, box.shape, strides, first};
}

}  // namespace

/// Rounds the shard that `rank` holds of a tensor of `global_shape`, as the whole tensor would be rounded.
extern "C" const char* fewbits_round_shard(const float* in, fb::bf16* out, int_list shape, int_list in_strides,
                                           int_list out_strides, int_list global_shape, int_list mesh_shape,
                                           int_list placements, std::int64_t rank, std::uint64_t seed,
                                           std::uint64_t stream) {
  fb::shard shard;
  fb::status outcome =
      fb::find_shard(to_dims(global_shape), to_dims(mesh_shape), to_placements(placements), rank, shard);
  if (!outcome.ok()) return explain(outcome);
  if (shard.shape != to_dims(shape)) return "the local tensor lacks the shape that its placements give it";

  for (decltype(shard.box_count) i = 0; i < shard.box_count && outcome.ok(); ++i) {
    const fb::box box = fb::box_of(shard, i);
    outcome = fb::convert(slice(in, to_dims(in_strides), box), slice(out, to_dims(out_strides), box),
                          fb::stochastic{seed, stream}, fb::within(box));
  }
  return explain(outcome);
}

/// Writes the first `count` draws of a stream.
extern "C" const char* fewbits_draws(std::uint16_t* out, std::int64_t count, std::uint64_t seed, std::uint64_t stream) {
  return explain(fb::draws(fb::view(out, count), fb::stochastic{seed, stream}));
}
