#include <fmt/core.h>
#include <sys/resource.h>

#include <fewbits/isa.hpp>
#include <iostream>
#include <sstream>

#include "progress.hpp"
#include "support.hpp"

namespace checkpoint::test {
namespace {

using checkpoint_program = in_folder;

TEST_F(checkpoint_program, runs_on_the_built_in_model) {
  ASSERT_EQ(run_program({}), 0) << logged;
  EXPECT_THAT(printed, testing::ContainsRegex("position_ids +.1, 512. +I64 +I32 +4.1 kB +2.0 kB +0 +0 +exact"));
  EXPECT_THAT(printed, HasSubstr("bf16, stochastic"));
  EXPECT_THAT(printed, HasSubstr(std::string("Instruction set: ") + fewbits::name(fewbits::active_isa())));
  EXPECT_EQ(logged, "");
}

TEST_F(checkpoint_program, reports_the_error_of_each_tensor) {
  // bf16 drops the 2^-10 from one value of four, and the infinity does not count.
  const std::vector<float> values{1 + 0x1p-10F, 1, 1, 1, std::numeric_limits<float>::infinity()};
  put("in", file_of({{"w\x1b", "F32", {5}, bytes_of(values)}}));
  ASSERT_EQ(run_program({path("in"), "--rounding", "nearest"}), 0) << logged;
  EXPECT_THAT(printed, testing::ContainsRegex("w.x1b +.5. +F32 +BF16 +20 B +10 B +9.77e-04 +4.88e-04 +66.2 "));
}

TEST_F(checkpoint_program, escapes_what_could_drive_the_terminal_or_reorder_a_line) {
  const std::string name = "caf\u00e9\xC2\x9B-\xE2\x80\xAE";  // NOLINT(misc-misleading-bidirectional)
  put("in", file_of({{name, "F32", {1}, bytes_of<float>({1e6F})}}));
  ASSERT_EQ(run_program({path("in"), "--out", path("\x1b\x9b")}), 0) << logged;
  EXPECT_THAT(printed, HasSubstr("caf\u00e9\\x9b-\\u202e"));
  EXPECT_THAT(printed, HasSubstr("\\x1b\\x9b"));
  EXPECT_EQ(run_program({path("in"), "--to", "f16"}), 1);
  EXPECT_THAT(logged, HasSubstr("'caf\u00e9\\x9b-\\u202e'"));
}

class checkpoint_memory : public in_folder {
 protected:
  void SetUp() override {
    in_folder::SetUp();
    std::string text = "{";
    for (int i = 0; i < 190000; ++i) {
      text +=
          fmt::format(R"("layers.{}.w":{{"dtype":"F32","shape":[1,1],"data_offsets":[{},{}]}},)", i, 4 * i, 4 * i + 4);
    }
    text.back() = '}';
    put("in", raw_file(text, std::string(760000, '\0')));
  }

  void convert_within(rlim_t megabytes, const char* target) {
    const rlimit room{megabytes << 20, megabytes << 20};
    setrlimit(RLIMIT_AS, &room);
    const int status = run_program({path("in"), "--to", target, "--out", path("out")});
    std::cerr << logged;
    std::_Exit(status);
  }
};

TEST_F(checkpoint_memory, very_many_tensors_get_a_clear_error) {
#if !defined(__linux__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "needs a limit on the address space";
#endif
  EXPECT_EXIT(convert_within(200, "int4"), testing::ExitedWithCode(1), "error: the output would have too many entries");
  EXPECT_EXIT(convert_within(100, "bf16"), testing::ExitedWithCode(1), "error: out of memory");
  EXPECT_THAT(listing(), ElementsAre("in"));
}

TEST_F(checkpoint_program, compares_all_formats_and_says_which_cannot_hold_the_model) {
  put("in", file_of({{"w", "F32", {1, 2}, bytes_of<float>({1e6F, 3})}}));
  ASSERT_EQ(run_program({path("in"), "--compare"}), 0) << logged;
  for (const format& each : formats) {
    if (each.name == "f32") continue;
    EXPECT_THAT(printed, HasSubstr("\n" + std::string(each.name)));
  }
  EXPECT_THAT(printed, HasSubstr("\nf16 failed: tensor 'w': element 0 is too large"));
}

TEST_F(checkpoint_program, explains_bad_usage) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"--to", "int3"}, "'int3' is not one of"},
      {{"--to", "int4", "--group-size", "0"}, "not a whole number from 1"},
      {{"--seed=-1"}, "not a whole number from 0"},
      {{"--group-size", "32"}, "int4 and int2 only"},
      {{"--to", "int8", "--rounding", "stochastic"}, "bf16 and f16 only"},
      {{"--to", "int8", "--seed", "1"}, "stochastic rounding only"},
      {{"--compare", "--out", path("out")}, "excludes"},
  };
  for (const auto& [arguments, words] : cases) {
    EXPECT_EQ(run_program(arguments), 2) << words;
    EXPECT_THAT(logged, HasSubstr(words));
  }
}

TEST_F(checkpoint_program, explains_bad_input) {
  put("empty", "");
  for (const auto& [argument, words] : string_map{{path("absent"), "No such file"},
                                                  {path("."), "is a folder"},
                                                  {path("empty"), "only 0 bytes"},
                                                  {"--keep=typo", "matches no tensor"}}) {
    EXPECT_EQ(run_program({argument}), 1) << words;
    EXPECT_THAT(logged, HasSubstr(words));
  }
}

TEST(checkpoint_progress, shows_on_long_jobs_only) {
  std::ostringstream log;
  progress(log, false, 100).advance(100);
  EXPECT_EQ(log.str(), "");
  progress meter(log, false, 100 * progress::long_job_bytes);
  for (int percent = 0; percent < 25; ++percent) meter.advance(progress::long_job_bytes);
  EXPECT_EQ(log.str(), "converting: 10%\nconverting: 20%\n");
}

}  // namespace
}  // namespace checkpoint::test
