// Stands in for libFuzzer's main under any compiler: gives the target each file that is named, and then a fixed series
// of damaged copies of it.
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace {

constexpr std::size_t copies = 200;

void replay(const std::vector<std::uint8_t>& seed) {
  std::mt19937 random(static_cast<unsigned>(seed.size()));
  for (std::size_t copy = 0; copy <= copies; ++copy) {
    std::vector<std::uint8_t> bytes = seed;
    const std::size_t edits = seed.size() * copy * copy / (copies * copies);
    for (std::size_t i = 0; i < edits; ++i) {
      const std::size_t position = random() % bytes.size();
      bytes[position] = static_cast<std::uint8_t>(random());
    }
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    std::fprintf(stderr, "%s\n", argv[i]);
    std::ifstream file(argv[i], std::ios::binary);
    if (!file) {
      std::perror("cannot read it");
      return 1;
    }
    replay({std::istreambuf_iterator<char>(file), {}});
  }
  if (argc < 2) std::fprintf(stderr, "usage: %s FILE...\n", argv[0]);
  return argc < 2 ? 2 : 0;
}
