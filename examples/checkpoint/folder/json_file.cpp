#include "folder/json_file.hpp"

#include <iconv.h>

#include <cstdint>

#include "error.hpp"
#include "mapped_files.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

// JSON lacks these words, yet Mamba's configs have them. Numbers that no model uses stand in while the text is parsed.
constexpr std::pair<std::string_view, double> python_numbers[] = {{"Infinity", 1.2718281828e+307},
                                                                  {"NaN", 1.3141592653e+307}};

std::string replace_all(std::string_view text, std::string_view old_text, std::string_view new_text) {
  std::string result;
  for (std::size_t at = 0; (at = text.find(old_text)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(new_text);
    text.remove_prefix(at + old_text.size());
  }
  return result.append(text);
}

// What Windows PowerShell's `>` and Notepad's "Unicode" write.
std::string from_utf16(std::string_view bytes, const std::string& path) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) fail("'{}' is UTF-16: save it as UTF-8", path);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) fail("'{}' is not valid UTF-16 (at its byte {})", path, bytes.size() - in_left + 1);
  text.resize(text.size() - out_left);
  return text;
}

std::string json_text_of(const std::string& path, std::size_t most_bytes) {
  const mapped_files file({path});
  const std::string_view bytes = file.bytes();
  if (bytes.size() > most_bytes) fail("'{}' has {} bytes, over the limit of {}", path, bytes.size(), most_bytes);
  const bool is_utf16 = bytes.substr(0, 2) == "\xFF\xFE" || bytes.substr(0, 2) == "\xFE\xFF";
  std::string text = is_utf16 ? from_utf16(bytes, path) : std::string(bytes);
  for (const auto& [word, number] : python_numbers) {
    if (text.find(word) != std::string::npos) text = replace_all(text, word, json(number).dump());
  }
  return text;
}

}  // namespace

json read_json_file(const std::string& path, std::size_t most_bytes, const json_limits& limits) {
  const std::string text = json_text_of(path, most_bytes);
  if (text.rfind("version https://git-lfs", 0) == 0) fail("'{}' is a Git LFS pointer: run git lfs pull", path);
  check_json(text, fmt::format("'{}'", path), limits);
  json object = json::parse(text);
  if (!object.is_object()) fail("'{}' is not a JSON object", path);
  return object;
}

std::string json_file_text(const json& object) {
  std::string text = object.dump(2) + '\n';
  for (const auto& [word, number] : python_numbers) text = replace_all(text, json(number).dump(), word);
  return text;
}

}  // namespace checkpoint
