#pragma once

#include <map>
#include <string>
#include <tuple>

#include "convert_tensor.hpp"
#include "folder/folder_plan.hpp"

namespace checkpoint {

/// Adds up the tensors whose names differ only by indices, and that fare alike.
class summary {
 public:
  /// Keeps references to its arguments.
  summary(const folder_settings& chosen, const folder_plan& plan) : chosen_(chosen), plan_(plan) {}

  void add(const planned_tensor& planned, const outcome& result);

  [[nodiscard]] const outcome& total() const { return total_; }

  /// A table with a row for each kind, and the total.
  [[nodiscard]] std::string text() const;

 private:
  using kind = std::tuple<std::string, std::string, std::string>;  // the name's pattern, the old storage and the new

  const folder_settings& chosen_;
  const folder_plan& plan_;
  std::map<kind, std::pair<std::size_t, outcome>> counts_and_sums_;
  outcome total_;
};

}  // namespace checkpoint
