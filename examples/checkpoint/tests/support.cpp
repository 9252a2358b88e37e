#include "support.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "command_line.hpp"

namespace checkpoint::test {

std::string raw_file(const std::string& header_text, const std::string& data) {
  return bytes_of<std::uint64_t>({header_text.size()}) + header_text + data;
}

std::string file_of(const std::vector<array>& arrays, const string_map& metadata) {
  header contents{metadata, {}};
  std::string data;
  for (const array& next : arrays) {
    contents.entries[next.name] = {next.dtype, next.shape, next.bytes.size(), data.size()};
    data += next.bytes;
  }
  return raw_file(serialize_header(contents).substr(8) + " ", data);
}

std::vector<float> weights(std::size_t count) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(std::sin(1.7 * static_cast<double>(i) + 1));
  return values;
}

std::string read_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void in_folder::SetUp() {
  std::string name = (std::filesystem::temp_directory_path() / "fewbits-XXXXXX").string();
  ASSERT_NE(mkdtemp(name.data()), nullptr);
  folder_ = name;
}

void in_folder::TearDown() { std::filesystem::remove_all(folder_); }

std::vector<std::string> in_folder::listing() const {
  std::vector<std::string> names;
  for (const auto& item : std::filesystem::directory_iterator(folder_)) names.push_back(item.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

void in_folder::put(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
}

int in_folder::run_program(const std::vector<std::string>& arguments) {
  std::vector<const char*> argv{"examples/run"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  std::ostringstream out;
  std::ostringstream log;
  const int status = run(static_cast<int>(argv.size()), argv.data(), out, {log, false});
  printed = out.str();
  logged = log.str();
  return status;
}

saved in_folder::convert(const std::string& from, const std::string& to, std::vector<std::string> options) {
  options.insert(options.end(), {path(from), "--out", path(to)});
  EXPECT_EQ(run_program(options), 0) << logged;
  return saved(path(to));
}

}  // namespace checkpoint::test
