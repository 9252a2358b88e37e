#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include "atomic_file.hpp"
#include "support.hpp"

namespace checkpoint::test {
namespace {

class checkpoint_output : public in_folder {
 protected:
  void SetUp() override {
    in_folder::SetUp();
    put("old", "precious");
  }

  void expect_only_the_old_file() const {
    EXPECT_EQ(read_file(path("old")), "precious");
    EXPECT_THAT(listing(), ElementsAre("old"));
  }

  void die_while_writing(int signal_number) const {
    std::signal(signal_number, SIG_DFL);  // a shell ignores some signals in its background jobs
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    atomic_file file(path("old"));
    file.write(0, "half");
    std::raise(signal_number);
  }

  // A limit on the file size fails a write part of the way through, as a full disk does.
  void convert_with_little_room() {
    const rlimit room{100000, 100000};
    setrlimit(RLIMIT_FSIZE, &room);
    const int status = run_program({"--out", path("old")});
    std::cerr << logged;
    std::_Exit(status);
  }
};

TEST_F(checkpoint_output, appears_only_on_commit_and_keeps_the_permissions) {
  const auto private_file = std::filesystem::perms::owner_read | std::filesystem::perms::group_read;
  std::filesystem::permissions(path("old"), private_file);
  atomic_file file(path("old"));
  file.write(3, "def");
  file.write(0, "abc");
  EXPECT_EQ(read_file(path("old")), "precious");
  file.commit();
  EXPECT_EQ(read_file(path("old")), "abcdef");
  EXPECT_EQ(std::filesystem::status(path("old")).permissions(), private_file);
  EXPECT_THAT(listing(), ElementsAre("old"));
}

TEST_F(checkpoint_output, survives_a_full_disk) {
  EXPECT_EXIT(convert_with_little_room(), testing::ExitedWithCode(1), "cannot write");
  expect_only_the_old_file();
}

TEST_F(checkpoint_output, survives_an_interruption) {
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGABRT}) {
    EXPECT_EXIT(die_while_writing(signal_number), testing::KilledBySignal(signal_number), "");
    expect_only_the_old_file();
  }
  EXPECT_EXIT(die_while_writing(SIGKILL), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(path("old")), "precious");
}

TEST_F(checkpoint_output, survives_a_bad_value) {
  put("in", file_of({{"ids", "I64", {1}, bytes_of<std::int64_t>({INT64_MAX})}}));
  EXPECT_EQ(run_program({path("in"), "--out", path("old")}), 1);
  std::filesystem::remove(path("in"));
  expect_only_the_old_file();
}

TEST_F(checkpoint_output, writes_through_symbolic_links) {
  std::filesystem::create_symlink("old", path("link"));
  std::filesystem::create_symlink("link", path("outer"));
  std::filesystem::create_symlink("new", path("dangling"));
  std::filesystem::create_symlink("loop", path("loop"));
  put("in", file_of({{"w", "U8", {1}, "x"}}));
  convert("in", "outer");
  convert("in", "dangling");
  EXPECT_EQ(saved(path("old")).bytes("w"), "x");
  EXPECT_EQ(saved(path("new")).bytes("w"), "x");
  for (const char* link : {"link", "outer", "dangling"}) EXPECT_TRUE(std::filesystem::is_symlink(path(link))) << link;
  EXPECT_EQ(run_program({path("in"), "--out", path("loop")}), 1);
  EXPECT_THAT(logged, HasSubstr("too many levels"));
}

TEST_F(checkpoint_output, refuses_a_read_only_file) {
  std::filesystem::permissions(path("old"), std::filesystem::perms::owner_read);
  EXPECT_EQ(run_program({"--out", path("old")}), 1);
  EXPECT_THAT(logged, HasSubstr("it is read-only"));
  expect_only_the_old_file();
}

TEST_F(checkpoint_output, refuses_the_input_a_folder_and_a_missing_folder) {
  EXPECT_EQ(run_program({path("old"), "--out", path("./old")}), 1);
  EXPECT_THAT(logged, HasSubstr("--out names the input"));
  EXPECT_EQ(run_program({"--out", path(".")}), 1);
  EXPECT_THAT(logged, HasSubstr("not a regular file"));
  EXPECT_EQ(run_program({"--out", path("absent/new")}), 1);
  EXPECT_THAT(logged, HasSubstr("No such file"));
  expect_only_the_old_file();
}

}  // namespace
}  // namespace checkpoint::test
