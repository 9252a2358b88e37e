#include "harness/workload.hpp"

#include <atomic>
#include <thread>

namespace bench {

case_spec::case_spec(const char* operation_name, const char* in, const char* out, result result_kind)
    : operation(operation_name), in_type(in), out_type(out), kind(result_kind) {}

case_spec& case_spec::rows_of(std::int64_t length) {
  cols = length;
  return *this;
}

case_spec& case_spec::only_rows(std::int64_t rows) {
  fixed_rows = rows;
  return *this;
}

case_spec& case_spec::output_rows_apart(std::int64_t stride) {
  out_stride = stride;
  return *this;
}

case_spec& case_spec::grouped(std::int64_t group_height, std::int64_t group_width, const char* scales) {
  group_rows = group_height;
  group_cols = group_width;
  scale_type = scales;
  return *this;
}

case_spec& case_spec::zero_points() {
  has_zero_points = true;
  return *this;
}

case_spec& case_spec::transposed() {
  is_transposed = true;
  return *this;
}

case_spec& case_spec::ars7() {
  uses_ars7 = true;
  return *this;
}

case_spec& case_spec::misaligned(std::size_t bytes) {
  misalignment = bytes;
  return *this;
}

case_spec& case_spec::shard(std::int64_t offset) {
  shard_offset = offset;
  return *this;
}

case_spec& case_spec::outputs(std::int64_t tensors) {
  out_tensors = tensors;
  return *this;
}

case_spec& case_spec::two_passes() {
  passes = 2;
  return *this;
}

case_spec& case_spec::against(const char* case_name) {
  baseline = case_name;
  return *this;
}

// Not OpenMP: PyTorch brings its own run time into the process, and two do not mix.
void run_on_two_threads(std::size_t count, void (*task)(const void*, std::size_t), const void* context) {
  std::atomic<std::size_t> next{0};
  const auto drain = [&] {
    for (std::size_t i = next++; i < count; i = next++) task(context, i);
  };
  std::thread helper(drain);
  drain();
  helper.join();
}

}  // namespace bench
