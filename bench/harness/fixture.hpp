// A case at one size, with its buffers.
#pragma once

#include <cstdint>

#include "harness/data.hpp"
#include "harness/workload.hpp"

namespace bench {

/// Fixtures share their input and output memory, so everything that is compared runs on the same pages.
class fixture {
 public:
  /// Sets up about `size` elements: the most that make whole rows. A case of a fixed size gets that.
  fixture(const bench_case& entry, std::int64_t size, int isa);

  const workload& work() const { return work_; }

  /// Runs fewbits once. Throws if it reports an error.
  void run() const { run(*case_); }

  /// Runs another build of the same case on these buffers.
  void run(const bench_case& entry) const;

  /// Gives the output the values that an update starts from.
  void reset_output() const;

 private:
  void set_up_parameters();

  const bench_case* case_;
  buffer in_, out_, scales_, zero_points_;
  workload work_{};
};

}  // namespace bench
