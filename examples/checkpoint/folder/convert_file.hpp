// Converts the tensors of one file of a folder, on many threads.
#pragma once

#include "convert_tensor.hpp"
#include "folder/folder_plan.hpp"
#include "output_file.hpp"
#include "progress.hpp"

namespace checkpoint {

/// What all files of a conversion share.
struct folder_job {
  const model_folder& source;
  const folder_settings& chosen;
  const folder_plan& plan;
  const importance_file* importance;  // or null
  const string_map& twins;            // from `find_twins`
  progress& meter;
};

struct converted_file {
  header contents;
  std::vector<outcome> outcomes;  // one for each tensor
};

/// Writes nothing if `out` is null. The bytes do not depend on the number of threads.
converted_file convert_file(const folder_job& job, const planned_file& planned, const output_file* out);

}  // namespace checkpoint
