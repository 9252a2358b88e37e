#include "slabs.hpp"

#include <cstring>
#include <fewbits/runtime.hpp>

#include "codecs.hpp"
#include "error.hpp"

namespace checkpoint {

namespace fb = fewbits;

std::int64_t slab_length(const tensor& source, std::int64_t target_columns) {
  const std::int64_t unit = std::max(matrix(source).columns(), target_columns);
  return std::min(std::max(slab_elements / unit * unit, unit), element_count(source.shape));
}

std::size_t bytes_done(const tensor& source, slab piece) {
  const auto bytes_before = [&](std::int64_t element) {
    const double fraction = static_cast<double>(element) / static_cast<double>(element_count(source.shape));
    return static_cast<std::size_t>(fraction * static_cast<double>(stored_bytes(source)));
  };
  return bytes_before(piece.first + piece.count) - bytes_before(piece.first);
}

const void* slab_reader::stored(role part, slab piece) const {
  const auto found = source_.parts.find(part);
  if (found == source_.parts.end()) return nullptr;
  return data_.data() + found->second.offset + rows_.bytes_in(found->second, piece.first);
}

const float* slab_reader::floats(slab piece) {
  const std::string& dtype = dtype_of(source_);
  const void* codes = stored(role::codes, piece);
  if (dtype == "F32") return static_cast<const float*>(codes);
  loaded_.resize(static_cast<std::size_t>(piece.count));
  if (source_.decode) {
    check(source_.decode(data_, rows_.rows_in(piece.first), rows_.rows_in(piece.count), loaded_.data()), piece);
  } else if (source_.quantized != nullptr) {
    quantized_rows<const void> in{rows_.rows_in(piece.count),
                                  rows_.columns(),
                                  source_.group_size,
                                  codes,
                                  stored(role::scales, piece),
                                  stored(role::zero_points, piece),
                                  1};
    if (const void* scale = stored(role::tensor_scale, {0, 0})) std::memcpy(&in.tensor_scale, scale, sizeof(float));
    check(dequantize_rows(*source_.quantized, in, loaded_.data()), piece);
  } else {
    check(load_values(dtype, codes, loaded_.data(), piece.count, overflow_), piece);
  }
  return loaded_.data();
}

float slab_reader::peak(portion share) {
  fb::range whole{0, 0};
  for_each_slab(element_count(source_.shape), slab_length(source_, 1), share, [&](slab piece) {
    const fb::view values(floats(piece), piece.count);
    check(fb::runtime::measure_ranges(values, fb::view(&whole, 1), fb::by_tensor{}, fb::accumulate), piece);
  });
  return std::max(-whole.lo, whole.hi);
}

void slab_reader::check(fb::status status, slab piece) const {
  if (status.ok()) return;
  const std::uint64_t element = static_cast<std::uint64_t>(piece.first) + status.index;
  if (status.code == fb::errc::out_of_range) {
    fail("tensor '{}': element {} is too large for its new type (--keep leaves a tensor alone, --saturate clamps)",
         name_, element);
  }
  if (status.code == fb::errc::non_finite) {
    fail("tensor '{}': element {} is NaN or infinite (--keep leaves a tensor alone)", name_, element);
  }
  fail("tensor '{}': {}", name_, fb::message(status));
}

float nvfp4_scale_for(float peak) {
  float scale = 1;
  const fb::status status = fb::runtime::nvfp4_tensor_scale(fb::view(&peak, 1), scale);
  if (!status.ok()) fail("cannot choose NVFP4's tensor scale: {}", fb::message(status));
  return scale;
}

}  // namespace checkpoint
