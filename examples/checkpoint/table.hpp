// Text for the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "convert_tensor.hpp"

namespace checkpoint {

/// Escapes whatever Unicode does not print, and bytes that are not UTF-8, so that a name from a file can neither drive
/// the terminal nor reorder a line.
std::string printable(std::string_view text);

/// A size in B, kB, MB or GB, which are powers of 1000.
std::string size_text(std::size_t bytes);

/// Rows of labels, each followed by the sizes, errors and speed of an outcome.
class table {
 public:
  explicit table(std::vector<std::string> label_headings);

  /// Adds a row, with one label for each heading.
  void add(std::vector<std::string> row, const outcome& result);

  /// The table with its columns aligned.
  [[nodiscard]] std::string text() const;

 private:
  void add_row(const std::vector<std::string>& row);

  std::size_t label_count_;
  std::vector<std::size_t> widths_;
  std::string cells_;  // each ends in a tab, or in a newline if it is the last of its row
};

}  // namespace checkpoint
