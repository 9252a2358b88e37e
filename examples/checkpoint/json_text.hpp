// JSON from a file that may be hostile: bounded parsing, and fields read with their types checked.
#pragma once

#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint {

/// A safetensors header needs three levels; the rest is room for fields that we do not know.
inline constexpr std::size_t max_json_nesting = 8;

/// A parsed value takes up to 30 times the memory of its text. A tensor needs about nine.
inline constexpr std::size_t max_json_values = std::size_t{1} << 21;

struct json_limits {
  std::size_t nesting = max_json_nesting;
  std::size_t values = max_json_values;
  bool has_lines = false;  // a person may have edited it, and wants the line of a mistake
};

/// Throws on bad syntax, a repeated key, or text past either limit; `subject` opens the message.
void check_json(std::string_view text, std::string_view subject, const json_limits& limits = {});

using member_sink = std::function<void(const std::string& key, const nlohmann::json& value)>;

/// Parses an object, after `check_json`. Only one member is in memory at a time.
void for_each_member(std::string_view text, std::string_view subject, const member_sink& use);

/// The text of an object, likewise a member at a time.
class object_writer {
 public:
  void add(const std::string& key, const nlohmann::json& value);

  /// Gives up the text.
  std::string finish() { return std::move(text_ += '}'); }

 private:
  std::string text_ = "{";
};

/// Each returns `object[key]`, or throws an error that names `subject` if that is missing or of another type.
/// A count is a whole number from 0 to 2^63 - 1.
std::string string_field(const nlohmann::json& object, const char* key, std::string_view subject);
std::int64_t count_field(const nlohmann::json& object, const char* key, std::string_view subject);
std::vector<std::int64_t> counts_field(const nlohmann::json& object, const char* key, std::string_view subject);

}  // namespace checkpoint
