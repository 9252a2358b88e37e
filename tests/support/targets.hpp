// Runs a suite once for each target (instruction set), and checks the status of a call.
#pragma once

#include <gtest/gtest.h>

#include <fewbits/isa.hpp>

namespace fb = fewbits;

class on_each_target : public testing::TestWithParam<fb::isa> {
 protected:
  void SetUp() override {
    if (!fb::supported(GetParam())) GTEST_SKIP() << "this CPU or build cannot run " << fb::name(GetParam());
  }

  static fb::isa target() { return GetParam(); }
};

/// Declares a suite for `TEST_P`. Each of its tests passes `target()` to the library, and is skipped on a CPU that
/// cannot run that target. Test names end in the target's name, which the CI filters on.
#define SUITE_ON_EACH_TARGET(suite)                                                                                    \
  class suite : public on_each_target {};                                                                              \
  INSTANTIATE_TEST_SUITE_P(on, suite, testing::Values(fb::isa::scalar, fb::isa::neon, fb::isa::avx2, fb::isa::avx512), \
                           [](const auto& target_info) { return fb::name(target_info.param); })

/// Whether a call gave the wanted status.
testing::AssertionResult gives(fb::status found, fb::errc code, std::uint64_t index = 0);

#define ASSERT_OK(...) ASSERT_TRUE(gives((__VA_ARGS__), fb::errc::ok))
