// Any bytes must give the checkpoint example either a clear error, or a model whose every part lies inside the file
// and whose conversion it can read back.
#include <cstdint>
#include <string>
#include <string_view>

#include "error.hpp"
#include "model.hpp"
#include "plan.hpp"
#include "require.hpp"
#include "safetensors.hpp"

namespace {

using namespace checkpoint;

std::size_t total_bytes(const model& whole) {
  std::size_t total = 0;
  for (const auto& [name, stored] : whole.tensors) total += stored_bytes(stored);
  return total;
}

void check_round_trip(const model& source, const settings& chosen) {
  model target = plan(source, chosen);
  const std::string file = serialize_header(lay_out(target)) + std::string(total_bytes(target), '\0');
  const model reread = read_model(parse_safetensors(file).contents);
  FUZZ_REQUIRE(reread.metadata == source.metadata);
  FUZZ_REQUIRE(reread.tensors.size() == source.tensors.size());
  for (const auto& [name, stored] : reread.tensors) {
    FUZZ_REQUIRE(stored.shape == source.tensors.at(name).shape);
    FUZZ_REQUIRE(same_storage(stored, target.tensors.at(name)));
    for (const auto& [part, array] : stored.parts) {
      FUZZ_REQUIRE(array.offset == target.tensors.at(name).parts.at(part).offset);
    }
  }
}

void check_file(std::string_view bytes) {
  safetensors_file file;
  model source;
  try {
    file = parse_safetensors(bytes);
    source = read_model(file.contents);
  } catch (const error&) {
    return;
  }
  FUZZ_REQUIRE(total_bytes(source) == file.data.size());
  for (const auto& [name, array] : file.contents.entries) FUZZ_REQUIRE(array.offset + array.bytes <= file.data.size());
  settings chosen;
  chosen.target = &formats[bytes.size() % formats.size()];
  chosen.group_size = 3;
  check_round_trip(source, chosen);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  check_file(input);

  // Nearly every edit of a header breaks its length, so also read the input as "header, newline, data".
  const std::size_t length = input.find('\n');
  if (length == std::string_view::npos) return 0;
  std::string file(8, '\0');
  for (std::size_t i = 0; i < 8; ++i) file[i] = static_cast<char>(std::uint64_t{length} >> (8 * i));
  check_file(file.append(input.substr(0, length)).append(input.substr(length + 1)));
  return 0;
}
