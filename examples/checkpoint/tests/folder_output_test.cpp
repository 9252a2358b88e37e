#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <iostream>
#include <set>

#include "folder/atomic_folder.hpp"
#include "folder/in_parallel.hpp"
#include "folder_support.hpp"

namespace checkpoint::test {
namespace {

namespace fs = std::filesystem;

class folder_output : public with_models {
 protected:
  void SetUp() override {
    with_models::SetUp();
    put_model({{matrix_named("a.weight", 256, 256)}});
  }

  [[nodiscard]] std::set<std::string> files_in(const std::string& name) const {
    std::set<std::string> names;
    for (const auto& item : fs::recursive_directory_iterator(path(name))) {
      if (is_regular_file(item.symlink_status())) names.insert(item.path().lexically_relative(path(name)));
    }
    return names;
  }

  void die_on_a_thread(int signal_number) const {
    std::signal(signal_number, SIG_DFL);  // a shell ignores some signals in its background jobs
    const atomic_folder folder(path("out"), {"a", "b/c/d", "unwritten"});
    folder.put("a", "half");
    folder.put("b/c/d", "half");
    in_parallel(4, 4, [&](std::size_t /*index*/) { std::raise(signal_number); });
  }

  void convert_with_little_room() {
    const rlimit room{100000, 100000};
    setrlimit(RLIMIT_FSIZE, &room);
    const int status = run_folder({});
    std::cerr << logged;
    std::_Exit(status);
  }
};

TEST_F(folder_output, carries_other_files_through_links_but_not_other_forms_of_the_weights) {
  for (const char* folder : {"in/1_Pooling", "in/.git", "in/onnx"}) fs::create_directory(path(folder));
  for (const char* name : {"tokenizer.json", "1_Pooling/config.json", "1_Pooling/pytorch_model.bin", ".git/HEAD",
                           "onnx/a", "pytorch_model.bin", "model.fp16.safetensors", "hf_quant_config.json"}) {
    put(std::string("in/") + name, name);
  }
  put("in/empty", "");
  for (const std::string name : {"model.safetensors", "tokenizer.json"}) {
    fs::rename(path("in/" + name), path("blob of " + name));
    fs::create_symlink("../blob of " + name, path("in/" + name));
  }
  fs::create_directory_symlink(".", path("in/loop"));
  fs::create_symlink("absent", path("in/broken\x1b"));
  convert_folder({}, "in", "in/out");
  convert_folder({}, "in", "out");
  EXPECT_THAT(files_in("out"), ElementsAre("1_Pooling/config.json", "1_Pooling/pytorch_model.bin", "config.json",
                                           "empty", "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(files_in("in/out"), files_in("out"));
  EXPECT_EQ(read_file(path("out/tokenizer.json")), "tokenizer.json");
  EXPECT_THAT(printed, HasSubstr("Not copied: broken\\x1b, hf_quant_config.json, loop, model.fp16.safetensors, onnx, "
                                 "out, pytorch_model.bin\n"));
}

TEST_F(folder_output, goes_only_where_nothing_is_lost) {
  put("file", "precious");
  for (const char* taken : {"in", "in/.", "file"}) {
    EXPECT_EQ(run_program({path("in"), "--out", path(taken)}), 1);
    EXPECT_THAT(logged, HasSubstr("not an empty folder"));
  }
  EXPECT_EQ(run_program({path("in"), "--out", path("absent/out")}), 1);
  EXPECT_THAT(logged, HasSubstr("No such file"));
  fs::create_directory(path("empty"));
  fs::create_directory_symlink("empty", path("link"));
  for (const char* free : {"link", "new/"}) EXPECT_EQ(run_program({path("in/"), "--out", path(free)}), 0) << logged;
  EXPECT_THAT(files_in("empty"), ElementsAre("config.json", "model.safetensors"));
  EXPECT_EQ(fs::status(path("new")).permissions(), fs::status(path("in")).permissions());
  EXPECT_THAT(listing(), ElementsAre("empty", "file", "in", "link", "new"));
}

TEST_F(folder_output, leaves_nothing_after_a_full_disk_a_signal_or_a_bad_value) {
  EXPECT_EXIT(convert_with_little_room(), testing::ExitedWithCode(1), "cannot write");
  for (const int signal_number : {SIGINT, SIGTERM}) {
    EXPECT_EXIT(die_on_a_thread(signal_number), testing::KilledBySignal(signal_number), "");
  }
  EXPECT_THAT(listing(), ElementsAre("in"));
  put_model({{matrix_named("a.weight", 2, 2)}, {array_of<float>("b.weight", "F32", {2, 2}, {1, 1e6, NAN, 1})}});
  expect_refusal({"--to", "int8"}, "tensor 'b.weight': element 2 is NaN");
  expect_refusal({"--to", "f16"}, "tensor 'b.weight': element 1 is too large");
}

TEST(folder_threads, report_the_first_failure) {
  const auto fail_from_5 = [](std::size_t index) {
    if (index >= 5) throw std::runtime_error(std::to_string(index));
  };
  for (int trial = 0; trial < 20; ++trial) {
    EXPECT_THAT([&] { in_parallel(100, 8, fail_from_5); }, testing::ThrowsMessage<std::runtime_error>("5"));
  }
}

}  // namespace
}  // namespace checkpoint::test
