// Which files hold a model's weights: one, or the shards that model.safetensors.index.json names.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "output_file.hpp"
#include "safetensors.hpp"

namespace checkpoint {

inline constexpr const char* index_name = "model.safetensors.index.json";

/// With more arrays than this, a model's names and shapes would not fit the heap that the program promises.
inline constexpr std::size_t most_folder_entries = 300'000;

struct weight_files {
  std::vector<std::string> names;              // relative to the folder, in order
  std::map<std::string, std::size_t> file_of;  // for each entry that the index lists
};

/// As in Transformers, model.safetensors comes before an index. Throws if the folder has no weights, or its index is
/// broken or names a file outside the folder.
weight_files find_weight_files(const std::filesystem::path& folder);

/// The usual name of one of `count` files of weights.
std::string weight_file_name(std::size_t file, std::size_t count);

/// Writes an index, one file of weights at a time.
class index_writer {
 public:
  explicit index_writer(output_file file) : file_(std::move(file)) {}

  void add(const std::string& file_name, const header& contents);
  void finish();

 private:
  output_file file_;
  std::size_t written_ = 0;
  std::size_t total_size_ = 0;
};

}  // namespace checkpoint
