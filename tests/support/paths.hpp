// Runs a suite once for each instruction set.
#pragma once

#include <gtest/gtest.h>

#include <fewbits/isa.hpp>

namespace fb = fewbits;

class on_each_path : public testing::TestWithParam<fb::isa> {
 protected:
  void SetUp() override {
    if (!fb::supported(GetParam())) GTEST_SKIP() << "this CPU or build cannot run " << fb::name(GetParam());
  }

  static fb::isa path() { return GetParam(); }
};

#define SUITE_ON_EACH_PATH(suite)                                                                                      \
  class suite : public on_each_path {};                                                                                \
  INSTANTIATE_TEST_SUITE_P(on, suite, testing::Values(fb::isa::scalar, fb::isa::neon, fb::isa::avx2, fb::isa::avx512), \
                           [](const auto& path_info) { return fb::name(path_info.param); })

/// Whether a call gave the wanted status.
testing::AssertionResult gives(fb::status found, fb::errc code, std::uint64_t index = 0);

#define ASSERT_OK(...) ASSERT_TRUE(gives((__VA_ARGS__), fb::errc::ok))
