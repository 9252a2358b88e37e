// Reads a tensor a slab at a time, so that the heap stays small and the slab stays in cache.
#pragma once

#include <algorithm>
#include <fewbits/options.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "model.hpp"

namespace checkpoint {

/// A slab has about this many elements, but whole rows of each side that has scales.
inline constexpr std::int64_t slab_elements = std::int64_t{1} << 16;

/// Consecutive elements of a tensor.
struct slab {
  std::int64_t first;
  std::int64_t count;
};

/// One of `count` nearly equal shares of a tensor's slabs. Each can go to another thread.
struct portion {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

/// Calls `work` on the slabs of `length` elements, out of `total`, that lie in `share`.
template <class Work>
void for_each_slab(std::int64_t total, std::int64_t length, portion share, Work work) {
  const std::int64_t slabs = divide_up(total, length);
  const std::int64_t each = divide_up(slabs, share.count);
  for (std::int64_t i = share.index * each; i < std::min(slabs, (share.index + 1) * each); ++i) {
    work(slab{i * length, std::min(length, total - i * length)});
  }
}

/// A tensor that has elements, as a matrix. Without scales, each element is a row.
class matrix {
 public:
  explicit matrix(const tensor& stored)
      : rows_(stored.rows != 0 ? stored.rows : element_count(stored.shape)),
        columns_(element_count(stored.shape) / rows_) {}

  [[nodiscard]] std::int64_t columns() const { return columns_; }
  [[nodiscard]] std::int64_t rows_in(std::int64_t elements) const { return elements / columns_; }

  [[nodiscard]] std::size_t bytes_in(const entry& array, std::int64_t elements) const {
    return array.bytes / static_cast<std::size_t>(rows_) * static_cast<std::size_t>(rows_in(elements));
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
};

/// The elements of a slab of `source` that is also whole rows of `target_columns`, a multiple or a divisor of its own.
std::int64_t slab_length(const tensor& source, std::int64_t target_columns);

/// A slab's part of the tensor's bytes, for showing progress. Those of all slabs add up exactly.
std::size_t bytes_done(const tensor& source, slab piece);

/// Gives the slabs of a tensor in any storage. It keeps references to its arguments.
class slab_reader {
 public:
  slab_reader(const std::string& name, const tensor& source, std::string_view data, fewbits::overflow overflow)
      : name_(name), source_(source), data_(data), overflow_(overflow), rows_(source) {}

  /// The slab's bytes in one of the tensor's parts, or null if it has no such part.
  [[nodiscard]] const void* stored(role part, slab piece) const;

  /// The slab as fp32, until the next call: the file's own bytes if it can be.
  const float* floats(slab piece);

  /// The largest magnitude in a share of the tensor. Throws on NaN or infinity.
  float peak(portion share);

  /// Throws, naming the tensor and the element, unless a call on this slab went well.
  void check(fewbits::status status, slab piece) const;

 private:
  const std::string& name_;
  const tensor& source_;
  std::string_view data_;
  fewbits::overflow overflow_;
  matrix rows_;
  std::vector<float> loaded_;
};

/// NVFP4's tensor scale for values whose largest magnitude is `peak`, which is finite.
float nvfp4_scale_for(float peak);

}  // namespace checkpoint
