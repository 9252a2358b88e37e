#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace checkpoint {

/// What a model's folder holds beside its config and weights. Names are relative to it, and in order.
struct other_files {
  std::vector<std::string> carried;   // the tokenizer and all else
  std::vector<std::string> left_out;  // the weights in other forms, and what describes their old quantization
};

/// Links to files count as files. Hidden folders, such as .git, are passed over.
other_files find_other_files(const std::filesystem::path& folder, const std::vector<std::string>& weight_files);

}  // namespace checkpoint
