// The two things that the program does with a checkpoint.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "plan.hpp"

namespace checkpoint {

/// Where progress goes.
struct progress_stream {
  std::ostream& out;
  bool is_terminal;
};

/// Converts the safetensors file held in `bytes`, and writes the result if there is an `out_path`. Returns the table
/// of its tensors. If it throws, what was at `out_path` is untouched.
std::string convert_checkpoint(std::string_view bytes, const settings& chosen,
                               const std::optional<std::string>& out_path, progress_stream log);

/// Converts the file to every format in turn, writing nothing. Returns the table of the formats, and under it the
/// reason for each that cannot hold this model.
std::string compare_formats(std::string_view bytes, const settings& common, progress_stream log);

}  // namespace checkpoint
