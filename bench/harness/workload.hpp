// What a case computes, and its buffers at one size. Shared by our cases, the peers and the copy loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace bench {

/// What a case's output is, which decides how a peer's output is checked.
enum class result { nearest, stochastic, update, random, summary };

/// What to compute, on which types and layout. Every tensor is a matrix; types are named as in data.cpp.
struct case_spec {
  const char* operation;
  const char* in_type;
  const char* out_type;
  result kind = result::nearest;
  std::int64_t cols = 1024;
  /// If not 0, the case is one call of this many rows, whatever size is asked for.
  std::int64_t fixed_rows = 0;
  /// How many elements apart the output's rows start; 0 if they are contiguous.
  std::int64_t out_stride = 0;
  /// The part of the matrix that shares a scale; 0 is the whole extent.
  std::int64_t group_rows = 0;
  std::int64_t group_cols = 0;
  const char* scale_type = "none";
  bool has_zero_points = false;
  bool is_transposed = false;
  bool uses_ars7 = false;
  std::size_t misalignment = 0;
  /// Where the matrix starts in the rows of a wider one; negative if it is not a shard.
  std::int64_t shard_offset = -1;
  /// The output holds this many tensors, one after another.
  std::int64_t out_tensors = 1;
  /// No implementation can read the input fewer times than this.
  int passes = 1;
  /// The case whose speed this one is compared with. If it is in another file, name it on this case's own line.
  const char* baseline = "";

  case_spec(const char* operation_name, const char* in, const char* out, result result_kind = result::nearest);
  case_spec& rows_of(std::int64_t length);
  case_spec& only_rows(std::int64_t rows);
  case_spec& output_rows_apart(std::int64_t stride);
  case_spec& grouped(std::int64_t group_height, std::int64_t group_width, const char* scales = "f32");
  case_spec& per_row() { return grouped(1, 0); }
  case_spec& per_column() { return grouped(0, 1); }
  case_spec& zero_points();
  case_spec& transposed();
  case_spec& ars7();
  case_spec& misaligned(std::size_t bytes);
  case_spec& shard(std::int64_t offset);
  case_spec& outputs(std::int64_t tensors);
  case_spec& two_passes();
  case_spec& against(const char* case_name);
};

/// A case at one size, with the buffers that every contestant uses.
struct workload {
  const case_spec* spec;
  int isa;  // an fb::isa; an int here, so that the harness is not rebuilt when the library changes
  std::int64_t rows, cols, count;
  std::int64_t out_stride;
  std::int64_t group_rows, group_cols, groups;
  const void* in;
  void* out;
  void* scales;
  void* zero_points;
  std::size_t in_bytes, out_bytes, side_bytes;
  /// The bytes between the output's rows, which `out_bytes` leaves out.
  std::size_t gap_bytes;
  /// The parameters of a workload with one group.
  float scale;
  int zero_point;
};

/// The constants that all workloads share. The Python peers read them through the C interface.
namespace constants {
constexpr std::uint64_t seed = 2024;
constexpr float requantized_scale = 0.05f;
constexpr float add_factor = 0.25f;
// Large enough that one step shows in bf16, so that a peer's step can be checked.
constexpr float learning_rate = 0.125f;
constexpr float beta1 = 0.9f, beta2 = 0.999f, epsilon = 1e-8f, weight_decay = 0.01f;
constexpr int step = 10;
}  // namespace constants

/// One call of fewbits. `run` returns null, or the message of the status that it got.
struct bench_case {
  const char* name;
  const char* (*run)(const workload&);
  case_spec spec;
};

/// Adds a file's cases to the table when the file is loaded.
struct case_list {
  case_list(std::initializer_list<bench_case> cases);
};

/// Calls `task(context, i)` for each i below `count`, on the caller's thread and one that it starts.
void run_on_two_threads(std::size_t count, void (*task)(const void*, std::size_t), const void* context);

}  // namespace bench
