#include "table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace checkpoint {

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    result += code < 0x20 || code == 0x7F ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
  }
  return result;
}

std::string size_text(std::size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  return size >= 1e3 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{} B", bytes);
}

table::table(std::vector<std::string> label_headings) : label_count_(label_headings.size()) {
  label_headings.insert(label_headings.end(), {"before", "after", "max error", "RMS error", "SNR dB", "Gvalue/s"});
  rows_.push_back(std::move(label_headings));
}

void table::add(std::vector<std::string> labels, const outcome& result) {
  std::vector<std::string>& row = rows_.emplace_back(std::move(labels));
  for (std::string& label : row) label = printable(label);
  row.insert(row.end(), {size_text(result.bytes_in), size_text(result.bytes_out)});
  if (result.converted_elements == 0) return;
  const deviation& error = result.error;
  if (error.largest == 0) {
    row.insert(row.end(), {"0", "0", "exact"});
  } else {
    row.insert(row.end(), {fmt::format("{:.2e}", error.largest), fmt::format("{:.2e}", error.rms()),
                           fmt::format("{:.1f}", error.snr_db())});
  }
  const double speed = static_cast<double>(result.converted_elements) / result.seconds / 1e9;
  row.push_back(result.seconds > 0 ? fmt::format("{:.2f}", speed) : "-");
}

std::string table::text() const {
  constexpr std::size_t widest_column = 100;  // one huge name must not pad every row
  std::vector<std::size_t> widths(rows_[0].size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::clamp(row[i].size(), widths[i], widest_column);
  }
  std::string result;
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      result += i < label_count_ ? fmt::format("{:<{}}", row[i], widths[i]) : fmt::format("{:>{}}", row[i], widths[i]);
      result += i + 1 < row.size() ? "  " : "\n";
    }
  }
  return result;
}

}  // namespace checkpoint
