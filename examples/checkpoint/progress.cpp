#include "progress.hpp"

namespace checkpoint {

progress::progress(std::ostream& out, bool is_terminal, std::uint64_t total_bytes)
    : out_(out), is_terminal_(is_terminal), total_(total_bytes) {}

progress::~progress() {
  if (is_terminal_ && shown_percent_ != 0) out_ << "\r\033[K" << std::flush;
}

void progress::advance(std::uint64_t bytes) {
  done_ += bytes;
  if (total_ < long_job_bytes) return;
  const std::uint64_t step = is_terminal_ ? 1 : 10;
  const std::uint64_t percent = done_ * 100 / total_ / step * step;
  if (percent == shown_percent_) return;
  shown_percent_ = percent;
  out_ << (is_terminal_ ? "\r" : "") << "converting: " << percent << (is_terminal_ ? "%" : "%\n") << std::flush;
}

}  // namespace checkpoint
