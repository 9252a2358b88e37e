#pragma once

#include <string>
#include <vector>

#include "mapped_files.hpp"
#include "safetensors.hpp"

namespace checkpoint {

/// A safetensors file with a vector of floats under each weight's name: how much the error of each column counts.
class importance_file {
 public:
  explicit importance_file(const std::string& path);

  /// The vector of a weight, or nothing if the file has none. Its name there may have one more word in front, which a
  /// loader adds to a base model's. Throws unless it has `columns` values, each finite and not negative.
  [[nodiscard]] std::vector<float> find(const std::string& weight, std::int64_t columns) const;

 private:
  std::string path_;
  mapped_files file_;
  safetensors_file parsed_;
  std::vector<std::string> prefixes_{""};
};

}  // namespace checkpoint
