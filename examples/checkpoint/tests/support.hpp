// Builds files, runs the program on them, and reads what it wrote.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "model.hpp"

namespace checkpoint::test {

using testing::ElementsAre;
using testing::HasSubstr;

struct array {
  std::string name;
  std::string dtype;
  extents shape;
  std::string bytes;
};

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A file with exactly this header text.
std::string raw_file(const std::string& header_text, const std::string& data = "");

/// A valid file whose data starts at an odd address, as GPT-2's does.
std::string file_of(const std::vector<array>& arrays, const string_map& metadata = {});

/// `count` values in [-1, 1], the same every time.
std::vector<float> weights(std::size_t count);

std::string read_file(const std::string& path);

/// A written file, parsed.
class saved {
 public:
  explicit saved(const std::string& path) : bytes_(read_file(path)), file_(parse_safetensors(bytes_)) {}
  saved(const saved&) = delete;
  saved& operator=(const saved&) = delete;

  [[nodiscard]] const header& contents() const { return file_.contents; }
  [[nodiscard]] const entry& at(const std::string& name) const { return file_.contents.entries.at(name); }
  [[nodiscard]] std::string bytes(const std::string& name) const {
    return std::string(file_.data.substr(at(name).offset, at(name).bytes));
  }
  template <class T>
  [[nodiscard]] std::vector<T> values(const std::string& name) const {
    std::vector<T> result(at(name).bytes / sizeof(T));
    std::memcpy(result.data(), bytes(name).data(), at(name).bytes);
    return result;
  }

 private:
  std::string bytes_;
  safetensors_file file_;
};

/// Gives each test an empty folder, and the program.
class in_folder : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  [[nodiscard]] std::string path(const std::string& name) const { return (folder_ / name).string(); }
  [[nodiscard]] std::vector<std::string> listing() const;
  void put(const std::string& name, const std::string& bytes) const;

  /// Runs the program and returns its exit status; `printed` and `logged` get its two streams.
  int run_program(const std::vector<std::string>& arguments);

  /// Converts the file `from` to the file `to`, expecting success.
  saved convert(const std::string& from, const std::string& to, std::vector<std::string> options = {});

  std::string printed;
  std::string logged;

 private:
  std::filesystem::path folder_;
};

}  // namespace checkpoint::test
