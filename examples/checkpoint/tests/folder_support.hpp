// Builds model folders, and reads those that the program writes.
#pragma once

#include <nlohmann/json.hpp>

#include "support.hpp"

namespace checkpoint::test {

using string_list = std::vector<std::string>;

/// An fp32 matrix of values under `peak` in magnitude, the same on every machine.
array matrix_named(const std::string& name, std::int64_t rows, std::int64_t columns, float peak = 1);

template <class T>
array array_of(const std::string& name, const std::string& dtype, const extents& shape, const std::vector<T>& values) {
  return {name, dtype, shape, bytes_of(values)};
}

/// Parsing a `const char*` here would have the linker give the program this file's unoptimised parser.
nlohmann::json json_of(const std::string& text);

class with_models : public in_folder {
 protected:
  /// Makes the folder "in" anew, with an index if there are several shards.
  void put_model(const std::vector<std::vector<array>>& shards, const std::string& config = "{}") const;

  /// Converts `from` to `to`, which it first removes, and returns the exit status.
  int run_folder(string_list options, const std::string& from = "in", const std::string& to = "out");

  /// The same, expecting success and a single file of weights.
  saved convert_folder(const string_list& options, const std::string& from = "in", const std::string& to = "out");

  /// Expects a failure with these words, and nothing left of the output.
  void expect_refusal(const string_list& options, const std::string& words);

  [[nodiscard]] nlohmann::json json_at(const std::string& name) const;
};

}  // namespace checkpoint::test
