#include "folder/other_files.hpp"

#include <algorithm>
#include <set>

#include "folder/config.hpp"
#include "folder/index.hpp"
#include "foreign_names.hpp"

namespace checkpoint {
namespace {

namespace fs = std::filesystem;

// A loader could take these in place of the new weights, and each is as large as the model.
bool is_other_form(const std::string& name) {
  return matches_any(name, {"*.gguf", "*.onnx", "*.onnx_data", "*.tflite", "*.mlpackage", "*.partial-??????"}) ||
         matches_any(name, {"coreml", "metal", "onnx", "openvino", "original"}) ||
         (name.find('/') == std::string::npos &&
          matches_any(name, {"model*.safetensors*", "consolidated*", "pytorch_model*", "tf_model*", "flax_model*",
                             "rust_model*", "optimizer.pt", "checkpoint-[0-9]*", "hf_quant_config.json",
                             "quantize_config.json", "quantization_config.json", "recipe.yaml"}));
}

// Such as an earlier output. The parts of a Sentence Transformers model look the same, but are numbered: 2_Dense.
bool is_another_model(const fs::path& folder) {
  return !matches_any(folder.filename().string(), {"[0-9]*_*"}) && exists(folder / config_name) &&
         (exists(folder / weight_file_name(0, 1)) || exists(folder / index_name));
}

}  // namespace

other_files find_other_files(const fs::path& folder, const std::vector<std::string>& weight_files) {
  std::set<std::string> rewritten(weight_files.begin(), weight_files.end());
  rewritten.insert({config_name, index_name});
  other_files found;
  for (fs::recursive_directory_iterator item(folder), end; item != end; ++item) {
    const std::string name = item->path().lexically_relative(folder).string();
    std::error_code broken_link;
    const bool is_folder = is_directory(item->symlink_status());
    if (rewritten.count(name) != 0) continue;
    if (is_folder && item->path().filename().string()[0] == '.') {
      item.disable_recursion_pending();
    } else if (is_other_form(name) || (!is_folder && !item->is_regular_file(broken_link)) ||
               (is_folder && is_another_model(item->path()))) {
      item.disable_recursion_pending();
      found.left_out.push_back(name);
    } else if (!is_folder) {
      found.carried.push_back(name);
    }
  }
  std::sort(found.carried.begin(), found.carried.end());
  std::sort(found.left_out.begin(), found.left_out.end());
  return found;
}

}  // namespace checkpoint
