// Choosing the instruction set. The environment is read once, so each case runs in a child that forgets it.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fewbits/isa.hpp>

namespace fb = fewbits;

namespace {

/// The active instruction set under a cap, plus 10 if the cap is reported as unknown.
int active_under(const char* cap) {
  const pid_t child = fork();
  if (child == 0) {
    setenv("FEWBITS_ISA", cap, 1);
    fb::detail::usable_isas = 0;
    _exit(static_cast<int>(fb::active_isa()) + (fb::check_environment().ok() ? 0 : 10));
  }
  int outcome = 0;
  waitpid(child, &outcome, 0);
  return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1;
}

TEST(isa, the_environment_caps_the_choice) {
  const int widest = active_under("");
  EXPECT_EQ(active_under("scalar"), static_cast<int>(fb::isa::scalar));
  EXPECT_EQ(active_under("AVX2"), std::min(widest, static_cast<int>(fb::isa::avx2)));
  EXPECT_EQ(active_under("avx512"), widest);
  EXPECT_EQ(active_under("avx"), widest + 10);
}

TEST(isa, detection_matches_the_compilers) {
#if FEWBITS_X86_TARGETS
  const fb::isa widest = __builtin_cpu_supports("avx512vl") ? fb::isa::avx512
                         : __builtin_cpu_supports("avx2")   ? fb::isa::avx2
                                                            : fb::isa::scalar;
#else
  const fb::isa widest = FEWBITS_NEON_TARGET ? fb::isa::neon : fb::isa::scalar;
#endif
  EXPECT_EQ(active_under(""), static_cast<int>(widest));
}

}  // namespace
