// Any config, index and shards must give the checkpoint example either a clear error that leaves nothing behind, or a
// folder that it reads back with the same tensors. An input is a config, an index and the outlines of the shards "a"
// and "b", with form feeds between.
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "error.hpp"
#include "folder/folder_jobs.hpp"
#include "json_text.hpp"
#include "require.hpp"

namespace {

using namespace checkpoint;
namespace fs = std::filesystem;

struct scratch_folder {
  scratch_folder() {
    std::string name = (fs::temp_directory_path() / "fewbits-XXXXXX").string();
    FUZZ_REQUIRE(mkdtemp(name.data()) != nullptr);
    path = name;
  }
  ~scratch_folder() { fs::remove_all(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;

  fs::path path;
};

// Offsets are worked out here, since nearly every edit of a shape would break them. An entry is [dtype, shape], and may
// go on with its bytes as text.
std::string shard_of(std::string_view outline, std::string_view filler) {
  constexpr std::int64_t most_elements = 4096;
  header contents;
  std::string data;
  for_each_member(outline, "a shard", [&](const std::string& name, const nlohmann::json& value) {
    if (!value.is_array() || value.size() < 2 || !value[0].is_string()) fail("not an entry");
    const extents shape = counts_field({{"shape", value[1]}}, "shape", "an entry");
    if (element_count(shape) > most_elements) fail("too large");
    entry& array = contents.entries[name] = make_entry(value[0].get<std::string>(), shape);
    array.offset = data.size();
    const std::string given = value.size() > 2 && value[2].is_string() ? value[2].get<std::string>() : "";
    while (data.size() < array.offset + array.bytes) data += given.empty() ? filler : given;
    data.resize(array.offset + array.bytes);
  });
  return serialize_header(contents) + data;
}

void write_folder(const fs::path& folder, std::string_view input) {
  fs::create_directory(folder);
  std::string_view rest = input;
  for (const std::string_view name : {"config.json", "model.safetensors.index.json", "a", "b"}) {
    const std::string_view part = rest.substr(0, rest.find('\f'));
    std::ofstream(folder / name, std::ios::binary) << (name.size() == 1 ? shard_of(part, input) : std::string(part));
    if (part.size() == rest.size()) return;
    rest.remove_prefix(part.size() + 1);
  }
}

folder_settings settings_for(std::size_t choice) {
  folder_settings chosen;
  chosen.common.saturate = true;
  if (choice % 8 < coding_names.size()) {
    const auto codes = static_cast<coding>(choice % 8);
    chosen.layers = layer_format{codes, 4, codes == coding::int4 && choice % 16 >= 8, choice % 16 >= 8};
  }
  return chosen;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const scratch_folder work;
  const std::string in = work.path / "in";
  const std::string out = work.path / "out";
  std::ostringstream log;
  try {
    write_folder(in, {reinterpret_cast<const char*>(data), size});
    convert_folder(in, settings_for(size), out, {log, false});
  } catch (const error&) {
    FUZZ_REQUIRE(std::distance(fs::directory_iterator(work.path), {}) == 1);
    return 0;
  }
  const model_folder before(in, false);
  const model_folder after(out, false);
  for (const auto& [name, stored] : after.whole().tensors) {
    FUZZ_REQUIRE(before.whole().tensors.count(name) == 1 && before.whole().tensors.at(name).shape == stored.shape);
  }
  FUZZ_REQUIRE(after.whole().tensors.size() + after.dropped_scales() == before.whole().tensors.size());
  return 0;
}
