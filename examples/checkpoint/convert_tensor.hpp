// Converts one tensor to floats, or to a format of a single file.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "deviation.hpp"
#include "plan.hpp"
#include "slabs.hpp"

namespace checkpoint {

/// What converting a tensor, or several, cost.
struct outcome {
  std::size_t bytes_in = 0;
  std::size_t bytes_out = 0;
  std::int64_t converted_elements = 0;
  double seconds = 0;  // in the calls that make the output; not in measuring the error, nor in writing
  deviation error;

  outcome& operator+=(const outcome& other);

  /// Does `work`, and adds its time.
  template <class Work>
  void time(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

/// Where a conversion's results go.
struct sinks {
  std::function<void(std::size_t offset, std::string_view bytes)> write;  // the offset counts from the header's end
  std::function<void(std::size_t bytes)> advance;                         // so many more bytes of input are done
};

/// Turns `source`, whose parts lie in `data`, into `target`. Throws, naming the element, if a value cannot be held.
/// Stochastic rounding draws from `stream`. The outcome has the bytes of the whole tensor, whatever the `share`.
outcome convert_tensor(const std::string& name, const tensor& source, std::string_view data, const tensor& target,
                       const settings& chosen, std::uint64_t stream, const sinks& out, portion share = {});

}  // namespace checkpoint
