#include "table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace checkpoint {

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string size_text(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  return size >= 1e3 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{} B", bytes);
}

table::table(std::vector<std::string> label_headings) : label_count_(label_headings.size()) {
  label_headings.insert(label_headings.end(), {"before", "after", "max error", "RMS error", "SNR dB", "Gvalue/s"});
  widths_.resize(label_headings.size());
  add_row(label_headings);
}

void table::add(std::vector<std::string> row, const outcome& result) {
  for (std::string& label : row) label = printable(label);
  row.insert(row.end(), {size_text(result.bytes_in), size_text(result.bytes_out)});
  if (result.converted_elements == 0) return add_row(row);
  const deviation& error = result.error;
  if (error.largest == 0) {
    row.insert(row.end(), {"0", "0", "exact"});
  } else {
    row.insert(row.end(), {fmt::format("{:.2e}", error.largest), fmt::format("{:.2e}", error.rms()),
                           fmt::format("{:.1f}", error.snr_db())});
  }
  const double speed = static_cast<double>(result.converted_elements) / result.seconds / 1e9;
  row.push_back(result.seconds > 0 ? fmt::format("{:.2f}", speed) : "-");
  add_row(row);
}

void table::add_row(const std::vector<std::string>& row) {
  constexpr std::size_t widest_column = 100;  // one huge name must not pad every row
  for (std::size_t i = 0; i < row.size(); ++i) {
    widths_[i] = std::clamp(row[i].size(), widths_[i], widest_column);
    cells_.append(row[i]) += i + 1 < row.size() ? '\t' : '\n';
  }
}

std::string table::text() const {
  std::string result;
  std::size_t column = 0;
  for (std::size_t begin = 0; begin < cells_.size();) {
    const std::size_t end = cells_.find_first_of("\t\n", begin);
    const std::string_view cell(&cells_[begin], end - begin);
    const std::size_t width = widths_[column];
    result += column < label_count_ ? fmt::format("{:<{}}", cell, width) : fmt::format("{:>{}}", cell, width);
    result += cells_[end] == '\t' ? "  " : "\n";
    column = cells_[end] == '\t' ? column + 1 : 0;
    begin = end + 1;
  }
  return result;
}

}  // namespace checkpoint
