#pragma once

#include <cstdint>
#include <ostream>

namespace checkpoint {

/// Tells how far a long job has got: in place on a terminal, and in a line for each tenth in a log.
class progress {
 public:
  /// Jobs of fewer bytes are over too soon to need it.
  static constexpr std::uint64_t long_job_bytes = std::uint64_t{256} << 20;

  progress(std::ostream& out, bool is_terminal, std::uint64_t total_bytes);
  ~progress();
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;

  /// Counts more bytes as done.
  void advance(std::uint64_t bytes);

  [[nodiscard]] std::uint64_t done() const { return done_; }

 private:
  std::ostream& out_;
  bool is_terminal_;
  std::uint64_t total_;
  std::uint64_t done_ = 0;
  std::uint64_t shown_percent_ = 0;
};

}  // namespace checkpoint
