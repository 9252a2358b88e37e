// The order of the library's layers, read from its source.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace includes_test {
namespace {

namespace fs = std::filesystem;

const fs::path root = FEWBITS_INCLUDE_DIR "/fewbits";

/// A file's outermost folder, without `detail`. It is empty for a public header.
std::string layer_of(const fs::path& file) {
  if (file.parent_path() == root) return "";
  const fs::path inside = file.lexically_relative(root);
  return std::next(inside.begin(), *inside.begin() == "detail" ? 1 : 0)->string();
}

template <class Action>
void for_each_line(Action action) {
  int lines = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream text(entry.path());
    for (std::string line; std::getline(text, line); ++lines) action(entry.path(), line);
  }
  ASSERT_GT(lines, 0);
}

template <class Action>
void for_each_include(Action action) {
  const std::string start = "#include \"";
  for_each_line([&](const fs::path& file, const std::string& line) {
    if (line.rfind(start, 0) != 0) return;
    const std::string name = line.substr(start.size(), line.find('"', start.size()) - start.size());
    SCOPED_TRACE(file.string() + ": " + line);
    action(file, (file.parent_path() / name).lexically_normal());
  });
}

/// The public headers of operations, as opposed to the vocabulary.
bool is_operation(const fs::path& file) {
  std::ifstream text(file);
  const std::string all(std::istreambuf_iterator<char>(text), {});
  return layer_of(file).empty() && (all.find("detail/plan/") != std::string::npos || file.filename() == "fewbits.hpp");
}

TEST(includes, run_down_the_layers) {
  const std::vector<std::string> order{"plan", "run", "describe", "kernels", "element", "simd", "platform"};
  const auto depth = [&](const fs::path& file) { return std::find(order.begin(), order.end(), layer_of(file)); };
  for_each_include([&](const fs::path& file, const fs::path& included) {
    if (depth(file) == order.end()) return;
    EXPECT_TRUE(depth(included) == order.end() ? layer_of(included).empty() && !is_operation(included)
                                               : depth(included) >= depth(file));
  });
}

TEST(includes, checks_vocabulary_and_cuda_know_no_kernels) {
  for_each_include([](const fs::path& file, const fs::path& included) {
    if (layer_of(file) != "describe" && layer_of(file) != "cuda" && (!layer_of(file).empty() || is_operation(file)))
      return;
    for (const char* layer : {"plan", "run", "kernels", "simd"}) EXPECT_NE(layer_of(included), layer);
  });
}

TEST(includes, the_routes_name_no_instruction_set) {
  for_each_line([](const fs::path& file, const std::string& line) {
    if (layer_of(file) != "run") return;
    for (const char* word : {"dispatch.hpp", "FEWBITS_KERNEL", "scalar::", "neon", "avx"}) {
      EXPECT_EQ(line.find(word), std::string::npos) << file << ": " << line;
    }
  });
}

TEST(includes, the_references_stand_apart) {
  for_each_include([](const fs::path& file, const fs::path& included) {
    if (layer_of(file) != "reference") {
      // Programs get `fewbits::reference` from the header that has everything.
      EXPECT_TRUE(layer_of(included) != "reference" || file.filename() == "fewbits.hpp");
      return;
    }
    for (const char* layer : {"plan", "run", "kernels", "simd"}) EXPECT_NE(layer_of(included), layer);
    for (const char* name : {"convert.hpp", "philox.hpp", "error_totals.hpp", "block_format.hpp", "planes.hpp",
                             "codes.hpp", "scaling.hpp", "draws.hpp", "sampling.hpp", "adam.hpp"})
      EXPECT_NE(included, root / "detail/element" / name);
    EXPECT_FALSE(is_operation(included));
  });
}

}  // namespace
}  // namespace includes_test
