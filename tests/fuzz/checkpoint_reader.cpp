// Any bytes must give the checkpoint example either a clear error, or a model whose every part lies inside the file
// and whose conversion it can carry out and read back.
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>

#include "error.hpp"
#include "jobs.hpp"
#include "model.hpp"
#include "plan.hpp"
#include "require.hpp"
#include "safetensors.hpp"
#include "table.hpp"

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

// Only printable ASCII, or UTF-8 outside the C1 controls.
void check_printable(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto code = static_cast<unsigned char>(text[i]);
    FUZZ_REQUIRE(code == '\n' || (code >= 0x20 && code != 0x7F));
    FUZZ_REQUIRE(code != 0xC2 || (i + 1 < text.size() && static_cast<unsigned char>(text[i + 1]) >= 0xA0));
  }
}

void check_file(std::string_view bytes) {
  settings chosen;
  chosen.target = &formats[bytes.size() % formats.size()];
  chosen.stochastic = chosen.target->name == "bf16";
  chosen.group_size = 3;
  safetensors_file file;
  model source;
  try {
    file = parse_safetensors(bytes);
    source = survey(file.contents, chosen);
  } catch (const error& cause) {
    return check_printable(printable(cause.what()));
  }
  FUZZ_REQUIRE(total_bytes(source) == file.data.size());
  for (const auto& [name, array] : file.contents.entries) FUZZ_REQUIRE(array.offset + array.bytes <= file.data.size());
  check_round_trip(source, chosen);
  std::ostringstream log;
  try {
    check_printable(convert_checkpoint(bytes, chosen, std::nullopt, {log, false}));
  } catch (const error& cause) {
    check_printable(printable(cause.what()));  // a value that does not fit
  }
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
