#pragma once

#include <optional>
#include <string>

#include "folder/folder_plan.hpp"
#include "jobs.hpp"

namespace checkpoint {

/// What a command line asks for.
struct request {
  std::optional<std::string> input;
  std::optional<std::string> output;
  bool compare = false;
  bool is_folder = false;
  folder_settings chosen;  // a file takes only those that are `common`
};

/// Returns the report. Throws on a failure.
std::string carry_out(const request& wanted, progress_stream log);

}  // namespace checkpoint
