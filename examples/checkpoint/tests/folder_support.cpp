#include "folder_support.hpp"

#include <fewbits/initializers.hpp>

namespace checkpoint::test {

array matrix_named(const std::string& name, std::int64_t rows, std::int64_t columns, float peak) {
  std::vector<float> values(static_cast<std::size_t>(rows * columns));
  std::uint64_t state = fewbits::stream_of(name);
  for (float& value : values) {
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX
    const std::int64_t top_bits = static_cast<std::int64_t>(state) / (std::int64_t{1} << 44);
    value = static_cast<float>(top_bits) * 0x1p-19F * peak;
  }
  return array_of(name, "F32", {rows, columns}, values);
}

nlohmann::json json_of(const std::string& text) { return nlohmann::json::parse(text); }

void with_models::put_model(const std::vector<std::vector<array>>& shards, const std::string& config) const {
  std::filesystem::remove_all(path("in"));
  std::filesystem::create_directory(path("in"));
  put("in/config.json", config);
  if (shards.size() == 1) return put("in/model.safetensors", file_of(shards[0]));
  nlohmann::json index;
  for (std::size_t k = 0; k < shards.size(); ++k) {
    const std::string name = "part" + std::to_string(k) + ".safetensors";
    put("in/" + name, file_of(shards[k]));
    for (const array& each : shards[k]) index["weight_map"][each.name] = name;
  }
  put("in/model.safetensors.index.json", index.dump(2));
}

int with_models::run_folder(string_list options, const std::string& from, const std::string& to) {
  std::filesystem::remove_all(path(to));
  options.insert(options.end(), {path(from), "--out", path(to)});
  return run_program(options);
}

saved with_models::convert_folder(const string_list& options, const std::string& from, const std::string& to) {
  EXPECT_EQ(run_folder(options, from, to), 0) << logged;
  return saved(path(to + "/model.safetensors"));
}

void with_models::expect_refusal(const string_list& options, const std::string& words) {
  EXPECT_EQ(run_folder(options), 1) << words;
  EXPECT_THAT(logged, HasSubstr(words));
  EXPECT_THAT(listing(), testing::Not(testing::Contains(testing::MatchesRegex("out(\\..*)?"))));
}

nlohmann::json with_models::json_at(const std::string& name) const { return json_of(read_file(path(name))); }

}  // namespace checkpoint::test
