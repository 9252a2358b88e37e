#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "folder/config.hpp"
#include "mapped_files.hpp"
#include "model.hpp"

namespace checkpoint {

/// A model as Transformers saves it. Each quantized weight is one tensor, under the name that it has in floats,
/// whichever files its codes and scales are in.
class model_folder {
 public:
  /// Throws if a file is missing or broken, or a weight is quantized in a way that cannot be decoded. `rounds_all` is
  /// as in `settings`.
  model_folder(const std::filesystem::path& path, bool rounds_all);

  [[nodiscard]] const config& described() const { return config_; }
  [[nodiscard]] const model& whole() const { return model_; }
  [[nodiscard]] const mapped_files& files() const { return *files_; }
  [[nodiscard]] const std::vector<std::string>& file_names() const { return file_names_; }
  [[nodiscard]] const string_map& metadata(std::size_t file) const { return metadata_[file]; }

  /// The safetensors dtype in which a loader builds the model.
  [[nodiscard]] const std::string& float_dtype() const { return float_dtype_; }

  /// How many scales of activations were left out, as they belong to the quantization that is undone.
  [[nodiscard]] std::size_t dropped_scales() const { return dropped_scales_; }

 private:
  void read_files(const std::filesystem::path& path);
  void decode_layouts();

  config config_;
  std::vector<std::string> file_names_;
  std::optional<mapped_files> files_;
  std::vector<string_map> metadata_;
  model model_;  // its offsets count in `files().range()`
  std::string float_dtype_;
  std::size_t dropped_scales_ = 0;
};

}  // namespace checkpoint
