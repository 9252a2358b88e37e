// The two things that the program does with a model's folder.
#pragma once

#include <optional>
#include <string>

#include "folder/folder_plan.hpp"
#include "jobs.hpp"

namespace checkpoint {

/// Converts the model in `path`, and writes the result if there is an `out_path`. Returns the table of its kinds of
/// layer. If it throws, nothing new is at `out_path`.
std::string convert_folder(const std::string& path, const folder_settings& chosen,
                           const std::optional<std::string>& out_path, progress_stream log);

/// Converts it to every format in turn, writing nothing. Returns the table of the formats, and under it the reason for
/// each that cannot hold this model.
std::string compare_folder_formats(const std::string& path, const folder_settings& common, progress_stream log);

}  // namespace checkpoint
