// Converts one tensor a slab at a time, so that the heap stays small and the slab stays in cache.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "deviation.hpp"
#include "plan.hpp"

namespace checkpoint {

/// A slab has about this many elements, but whole rows of each side that has scales.
inline constexpr std::int64_t slab_elements = std::int64_t{1} << 16;

/// What converting a tensor, or several, cost.
struct outcome {
  std::size_t bytes_in = 0;
  std::size_t bytes_out = 0;
  std::int64_t converted_elements = 0;
  double seconds = 0;  // in the calls that make the output; not in measuring the error, nor in writing
  deviation error;

  outcome& operator+=(const outcome& other);
};

/// Where a conversion's results go.
struct sinks {
  std::function<void(std::size_t offset, std::string_view bytes)> write;  // the offset counts from the header's end
  std::function<void(std::size_t bytes)> advance;                         // so many more bytes of input are done
};

/// Turns `source`, whose parts lie in `data`, into `target`. Throws, naming the element, if a value cannot be held.
/// Stochastic rounding draws from `stream`.
outcome convert_tensor(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                       const settings& chosen, std::uint64_t stream, const sinks& out);

}  // namespace checkpoint
