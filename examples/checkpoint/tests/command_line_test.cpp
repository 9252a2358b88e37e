#include <fewbits/isa.hpp>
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
