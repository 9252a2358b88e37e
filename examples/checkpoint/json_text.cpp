#include "json_text.hpp"

#include <algorithm>
#include <limits>
#include <set>

#include "error.hpp"

namespace checkpoint {
namespace {

using nlohmann::json;

// A pass that builds no tree. The library's parser callback could make the same checks, but in quadratic time.
class structure_check final : public json::json_sax_t {
 public:
  structure_check(std::string_view subject, const json_limits& limits) : subject_(subject), limits_(limits) {}

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(number_integer_t /*value*/) override { return count_value(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count_value(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count_value(); }
  bool string(string_t& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!open_keys_.back().insert(name).second) fail("{} has the key '{}' twice", subject_, name);
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const json::exception& cause) override {
    if (limits_.has_lines) {
      const std::string_view reason = cause.what();
      constexpr std::size_t longest_reason = 200;  // it quotes the text
      fail("{} is not valid JSON: {}", subject_, reason.substr(reason.find("] ") + 2, longest_reason));
    }
    fail("{} is not valid JSON (at its byte {})", subject_, position);
  }

 private:
  bool count_value() {
    if (++values_ > limits_.values) fail("{} has more than {} values", subject_, limits_.values);
    return true;
  }

  bool enter() {
    if (open_keys_.size() == limits_.nesting) fail("{} nests deeper than {} levels", subject_, limits_.nesting);
    open_keys_.emplace_back();
    return count_value();
  }

  bool leave() {
    open_keys_.pop_back();
    return true;
  }

  std::string_view subject_;
  json_limits limits_;
  std::size_t values_ = 0;
  std::vector<std::set<std::string>> open_keys_;
};

// Builds each member of an object in turn, from text that is already checked. The parser callback would be quadratic
// here too: it searches an object's parent each time that one ends.
class member_reader final : public json::json_sax_t {
 public:
  member_reader(std::string_view subject, const member_sink& use) : subject_(subject), use_(use) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& value) override { return add(std::move(value)); }
  bool start_object(std::size_t /*size*/) override { return enter(json::object()); }
  bool start_array(std::size_t /*size*/) override { return enter(json::array()); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    open_.back().key = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const json::exception& /*cause*/) override {
    return false;
  }

 private:
  struct container {
    json value;
    std::string key;  // of the member that is being read
  };

  void require_inside_object() const {
    if (open_.empty()) fail("{} is not a JSON object", subject_);
  }

  bool enter(json empty) {
    if (!empty.is_object()) require_inside_object();
    open_.push_back({std::move(empty), {}});
    return true;
  }

  bool leave() {
    json whole = std::move(open_.back().value);
    open_.pop_back();
    return open_.empty() || add(std::move(whole));
  }

  bool add(json value) {
    require_inside_object();
    container& parent = open_.back();
    if (open_.size() == 1) {
      use_(parent.key, value);
    } else if (parent.value.is_object()) {
      parent.value[parent.key] = std::move(value);
    } else {
      parent.value.push_back(std::move(value));
    }
    return true;
  }

  std::string_view subject_;
  const member_sink& use_;
  std::vector<container> open_;
};

bool is_count(const json& value) {
  return value.is_number_unsigned() &&
         value.get<std::uint64_t>() <= std::uint64_t{std::numeric_limits<std::int64_t>::max()};
}

const json& field(const json& object, const char* key, std::string_view subject) {
  if (!object.contains(key)) fail("{} has no '{}'", subject, key);
  return object[key];
}

}  // namespace

void check_json(std::string_view text, std::string_view subject, const json_limits& limits) {
  // The parser takes a zero byte for the end of its input and would ignore the rest.
  if (text.find('\0') != std::string_view::npos) fail("{} is not valid JSON (it holds a zero byte)", subject);
  structure_check check(subject, limits);
  json::sax_parse(text, &check);
}

void for_each_member(std::string_view text, std::string_view subject, const member_sink& use) {
  check_json(text, subject);
  member_reader reader(subject, use);
  json::sax_parse(text, &reader);
}

void object_writer::add(const std::string& key, const json& value) {
  if (text_.size() > 1) text_ += ',';
  text_.append(json(key).dump()).append(":").append(value.dump());
}

std::string string_field(const json& object, const char* key, std::string_view subject) {
  const json& value = field(object, key, subject);
  if (!value.is_string()) fail("{}: '{}' is not a string", subject, key);
  return value.get<std::string>();
}

std::int64_t count_field(const json& object, const char* key, std::string_view subject) {
  const json& value = field(object, key, subject);
  if (!is_count(value)) fail("{}: '{}' is not a whole number from 0 to 2^63 - 1", subject, key);
  return value.get<std::int64_t>();
}

std::vector<std::int64_t> counts_field(const json& object, const char* key, std::string_view subject) {
  const json& value = field(object, key, subject);
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_count)) {
    fail("{}: '{}' is not a list of whole numbers from 0 to 2^63 - 1", subject, key);
  }
  return value.get<std::vector<std::int64_t>>();
}

}  // namespace checkpoint
