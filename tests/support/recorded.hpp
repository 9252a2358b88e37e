// Reads results that were recorded from other implementations. tests/vectors/README.md has the format.
#pragma once

#include <fewbits/view.hpp>
#include <map>
#include <string>

#include "patterns.hpp"

struct recorded_field {
  std::string word;  // a plain value, or a tensor's type
  fewbits::dims shape;
  patterns elements;

  [[nodiscard]] std::int64_t integer() const { return std::stoll(word); }
  [[nodiscard]] std::uint64_t natural() const { return std::stoull(word); }
};

using recorded_case = std::map<std::string, recorded_field>;

/// Empty if the file is absent.
std::vector<recorded_case> read_cases(const std::string& path);
