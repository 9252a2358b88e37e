// Text for the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "convert_tensor.hpp"

namespace checkpoint {

/// Replaces control characters, so that a name from a file cannot drive the terminal.
std::string printable(std::string_view text);

/// A size in B, kB, MB or GB, which are powers of 1000.
std::string size_text(std::size_t bytes);

/// Rows of labels, each followed by the sizes, errors and speed of an outcome.
class table {
 public:
  explicit table(std::vector<std::string> label_headings);

  /// Adds a row, with one label for each heading.
  void add(std::vector<std::string> labels, const outcome& result);

  /// The table with its columns aligned.
  [[nodiscard]] std::string text() const;

 private:
  std::size_t label_count_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace checkpoint
