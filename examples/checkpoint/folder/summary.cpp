#include "folder/summary.hpp"

#include <fmt/core.h>

#include "folder/layers.hpp"
#include "report.hpp"
#include "table.hpp"

namespace checkpoint {

void summary::add(const planned_tensor& planned, const outcome& result) {
  constexpr std::size_t most_kinds = 200;
  const auto& [name, stored] = *planned.source;
  std::string fate = planned.is_quantized ? std::string(name_of(chosen_.layers->codes))
                                          : fate_of(stored, plan_.unquantized(*planned.source));
  const std::string_view reason = label_of(kind_of(name, stored.shape));
  if (chosen_.layers && !planned.is_quantized && stored.note == remark::none && !reason.empty())
    fate += fmt::format(" ({})", reason);
  kind key{name_without_indices(name), storage_name(stored), fate};
  if (counts_and_sums_.size() >= most_kinds && counts_and_sums_.count(key) == 0) key = {"~ the others", "", ""};
  auto& [count, sum] = counts_and_sums_[key];
  ++count;
  sum += result;
  total_ += result;
}

std::string summary::text() const {
  table report({"tensors", "count", "from", "to"});
  for (const auto& [key, added] : counts_and_sums_) {
    report.add({std::get<0>(key), std::to_string(added.first), std::get<1>(key), std::get<2>(key)}, added.second);
  }
  report.add({"total", "", "", ""}, total_);
  return report.text();
}

}  // namespace checkpoint
