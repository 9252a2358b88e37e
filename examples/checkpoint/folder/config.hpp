#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "scaled_codes.hpp"

namespace checkpoint {

inline constexpr const char* config_name = "config.json";

/// What a quantization's config says that the shapes of its arrays may leave open.
struct declared_layouts {
  std::vector<tile> tiles;  // blocks and groups
  std::set<std::int64_t> code_bits;
};

/// A model's config.json. A model of several parts has a section for each, which is read too.
class config {
 public:
  /// Throws if the file is missing or broken, or declares a quantization that cannot be undone here.
  explicit config(const std::filesystem::path& folder);

  /// Whether the `model_type` of the model, or of one of its parts, matches one of these shell patterns.
  [[nodiscard]] bool has_model_type(std::initializer_list<const char*> patterns) const;

  /// The safetensors dtype in which a loader builds the model, or nothing if the config does not say.
  [[nodiscard]] std::string float_dtype() const;

  /// Whether it says that the output head is the embeddings.
  [[nodiscard]] bool ties_embeddings() const;

  [[nodiscard]] bool is_quantized() const { return is_quantized_; }

  [[nodiscard]] const declared_layouts& declared() const { return declared_; }

  /// The text of the file for a model in `dtype`, under `quantization` unless that is null.
  [[nodiscard]] std::string rewritten(std::string_view dtype, const nlohmann::json& quantization) const;

 private:
  nlohmann::json root_;  // without its quantization
  bool is_quantized_ = false;
  declared_layouts declared_;
};

/// PyTorch's name of F32, F16 or BF16.
std::string_view torch_name(std::string_view dtype);

}  // namespace checkpoint
