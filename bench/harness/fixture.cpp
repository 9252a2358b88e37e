#include "harness/fixture.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>

namespace bench {
namespace {

// Keeps the output from sharing its low address bits with the input, as two allocations seldom would.
constexpr std::size_t output_offset = 33 * 1024 + 512;

const buffer& shared_input(const std::string& type, std::size_t size) {
  static std::map<std::string, buffer> inputs;
  buffer& input = inputs[type];
  if (input.size <= size) {
    input = allocate(size);
    fill_random(type, input.bytes.get(), input.size);
  }
  return input;
}

const buffer& shared_output(std::size_t size) {
  static buffer output;
  if (output.size <= size) output = allocate(size);
  return output;
}

std::int64_t group_extent(std::int64_t wanted, std::int64_t whole) {
  return wanted == 0 ? whole : std::min(wanted, whole);
}

std::int64_t groups_along(std::int64_t length, std::int64_t extent) { return (length + extent - 1) / extent; }

}  // namespace

fixture::fixture(const bench_case& entry, std::int64_t size, int isa) : case_(&entry) {
  if (size < 1) throw std::invalid_argument("a size must be positive");
  const case_spec& spec = entry.spec;
  if (spec.fixed_rows != 0) size = spec.fixed_rows * spec.cols;
  workload& w = work_;
  w.spec = &spec;
  w.isa = isa;
  w.cols = std::min(spec.cols, size);
  w.rows = size / w.cols;
  w.count = w.rows * w.cols;
  w.out_stride = std::max(spec.out_stride, w.cols);
  w.group_rows = group_extent(spec.group_rows, w.rows);
  w.group_cols = group_extent(spec.group_cols, w.cols);
  w.groups = groups_along(w.rows, w.group_rows) * groups_along(w.cols, w.group_cols);
  w.in_bytes = bytes_of(spec.in_type, w.count);
  w.out_bytes = bytes_of(spec.out_type, (spec.kind == result::summary ? w.groups : w.count) * spec.out_tensors);
  w.gap_bytes = bytes_of(spec.out_type, (w.rows - 1) * (w.out_stride - w.cols));
  in_ = shared_input(spec.in_type, w.in_bytes + spec.misalignment);
  out_ = shared_output(w.out_bytes + w.gap_bytes + spec.misalignment + output_offset);
  w.in = in_.bytes.get() + spec.misalignment;
  w.out = out_.bytes.get() + spec.misalignment + output_offset;
  set_up_parameters();
  if (spec.kind == result::update) reset_output();
}

void fixture::set_up_parameters() {
  workload& w = work_;
  const case_spec& spec = *w.spec;
  const std::string code = bytes_of(spec.in_type, 8) < bytes_of(spec.out_type, 8) ? spec.in_type : spec.out_type;
  // The codes span about four standard deviations either way, so a few values clip.
  w.scale = bytes_of(code, 2) == 1 ? 0.47f : code == "e4m3" ? 0.013f : 0.031f;
  w.zero_point = code == "u8" ? 125 : code == "u4" ? 8 : code == "i8" ? 3 : 0;
  w.side_bytes = bytes_of(spec.scale_type, w.groups);
  if (w.side_bytes == 0) return;
  scales_ = allocate(w.side_bytes);
  w.scales = scales_.bytes.get();
  fill_scales(spec.scale_type, w.scales, w.groups, w.scale);
  if (!spec.has_zero_points) return;
  const auto groups = static_cast<std::size_t>(w.groups);
  zero_points_ = allocate(groups);
  w.zero_points = zero_points_.bytes.get();
  for (std::size_t i = 0; i < groups; ++i) zero_points_.bytes.get()[i] = static_cast<unsigned char>(i % 7);
  w.side_bytes += groups;
}

void fixture::run(const bench_case& entry) const {
  if (const char* error = entry.run(work_)) throw std::runtime_error(std::string(entry.name) + ": " + error);
}

void fixture::reset_output() const {
  // The first tensor is the one updated; any others are an optimiser's moments, which start at zero.
  const std::size_t first = bytes_of(work_.spec->out_type, work_.count);
  auto* out = static_cast<unsigned char*>(work_.out);
  fill_random(work_.spec->out_type, out, first);
  std::fill(out + first, out + work_.out_bytes, 0);
}

}  // namespace bench
