#include "folder/index.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "error.hpp"
#include "file_kind.hpp"
#include "folder/json_file.hpp"

namespace checkpoint {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr std::size_t most_index_bytes = 64'000'000;
constexpr std::size_t most_files = 10'000;
constexpr json_limits index_limits{max_json_nesting, most_folder_entries + 1000, true};

// A broken link counts, so that the error names it.
bool is_listed(const fs::path& path) {
  std::error_code absent;
  return exists(fs::symlink_status(path, absent));
}

// Only the text is judged. Links are followed, since a download from the Hub is a folder of them.
std::string name_inside_folder(const std::string& written, const std::string& subject) {
  std::string name = written;
  std::replace(name.begin(), name.end(), '\\', '/');
  const fs::path path = name;
  if (name.empty() || name.find('\0') != std::string::npos) fail("{} has a file name that no file can have", subject);
  if (path.is_absolute() || name.find(':') == 1 || std::count(path.begin(), path.end(), "..") != 0) {
    fail("{} names '{}', which is outside its folder", subject, written);
  }
  return path.lexically_normal().string();
}

weight_files read_index(const fs::path& path) {
  const std::string subject = fmt::format("'{}'", path.string());
  json index = read_json_file(path.string(), most_index_bytes, index_limits);
  json& listed = index["weight_map"];
  if (!listed.is_object() || listed.empty()) fail("{} has no 'weight_map' from tensors to files", subject);
  std::map<std::string, std::string> tidied;
  std::map<std::string, std::size_t> numbers;
  for (const auto& item : listed.items()) {
    if (!item.value().is_string()) fail("{}: the file of '{}' is not a string", subject, item.key());
    const auto [name, is_new] = tidied.try_emplace(item.value().get<std::string>());
    if (is_new) numbers[name->second = name_inside_folder(name->first, subject)];
    if (tidied.size() > most_files) fail("{} names more than {} files", subject, most_files);
  }
  weight_files found;
  for (auto& [name, number] : numbers) {
    number = found.names.size();
    found.names.push_back(name);
  }
  for (auto item = listed.begin(); item != listed.end(); item = listed.erase(item)) {
    found.file_of.emplace(item.key(), numbers.at(tidied.at(item->get<std::string>())));
  }
  return found;
}

}  // namespace

weight_files find_weight_files(const fs::path& folder) {
  if (is_listed(folder / weight_file_name(0, 1))) return {{weight_file_name(0, 1)}, {}};
  if (is_listed(folder / index_name)) return read_index(folder / index_name);
  std::vector<std::string> names;
  for (const fs::directory_entry& item : fs::directory_iterator(folder)) {
    const std::string name = item.path().filename().string();
    if (fnmatch("*.safetensors", name.c_str(), FNM_PERIOD) == 0) names.push_back(name);
  }
  if (names.empty()) {
    fail("'{}' has no .safetensors file: save the model as safetensors first, with save_pretrained", folder.string());
  }
  if (names.size() > 1 || is_named_as_shard(names[0])) {
    fail("'{}' has no {} to say which files hold the model", folder.string(), index_name);
  }
  return {names, {}};
}

std::string weight_file_name(std::size_t file, std::size_t count) {
  return count == 1 ? "model.safetensors" : fmt::format("model-{:05}-of-{:05}.safetensors", file + 1, count);
}

void index_writer::add(const std::string& file_name, const header& contents) {
  std::string text;
  for (const auto& [name, array] : contents.entries) {
    text += written_ + text.size() == 0 ? "{\n  \"weight_map\": {" : ",";
    text += fmt::format("\n    {}: \"{}\"", json(name).dump(), file_name);
    total_size_ += array.bytes;
  }
  file_.write(written_, text);
  written_ += text.size();
}

void index_writer::finish() {
  file_.write(written_, fmt::format("\n  }},\n  \"metadata\": {{\n    \"total_size\": {}\n  }}\n}}\n", total_size_));
  file_.flush();
}

}  // namespace checkpoint
