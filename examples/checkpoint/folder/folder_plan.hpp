// Decides what becomes of each tensor of a folder, before anything is written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "folder/importance_file.hpp"
#include "folder/layer_format.hpp"
#include "folder/model_folder.hpp"
#include "plan.hpp"

namespace checkpoint {

struct folder_settings {
  settings common;                     // its target is a float type, and counts only without `layers`
  std::optional<layer_format> layers;  // for the linear ones
  bool quantizes_head = false;
  std::optional<std::string> importance_path;
  unsigned threads = 1;
};

struct planned_tensor {
  const named_tensor* source;
  bool is_quantized;
};

/// The tensors of a file of the output, which all come from one file of the input, in the order that they lie in there.
struct planned_file {
  std::size_t source_file;
  std::vector<planned_tensor> tensors;
};

/// Keeps references to its arguments.
class folder_plan {
 public:
  /// Throws, saying what to do, if a loader would not take the result. `importance` may be null.
  folder_plan(const model_folder& source, const folder_settings& chosen, const importance_file* importance);

  [[nodiscard]] const std::vector<planned_file>& files() const { return files_; }

  /// Whether a tensor is a layer to quantize, and the storage of one that is not.
  [[nodiscard]] bool is_quantized(const named_tensor& named) const;
  [[nodiscard]] tensor unquantized(const named_tensor& named) const;

  /// The text of the new config.json.
  [[nodiscard]] std::string config_text() const;

  /// How many threads the heap has room for, of those that were asked for.
  [[nodiscard]] unsigned threads() const { return threads_; }

  /// What a loader will not do with the result, and what else there is to say of it: a sentence each.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  void check_layers(const std::vector<const named_tensor*>& layers, const importance_file* importance);
  void choose_threads();

  const model_folder& source_;
  const folder_settings& chosen_;
  std::vector<planned_file> files_;
  unsigned threads_ = 1;
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
};

}  // namespace checkpoint
