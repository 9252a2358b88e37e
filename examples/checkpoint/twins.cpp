#include "twins.hpp"

#include <set>
#include <tuple>

#include "plan.hpp"

namespace checkpoint {
namespace {

// An order in which twins are equal. It reads their bytes once, and only as far as they agree.
bool comes_before(const tensor& a, const tensor& b, std::string_view data) {
  const auto form = [](const tensor& stored) { return std::tie(stored.shape, stored.quantized, stored.group_size); };
  if (form(a) != form(b)) return form(a) < form(b);
  if (a.parts.size() != b.parts.size()) return a.parts.size() < b.parts.size();
  for (auto first = a.parts.begin(), second = b.parts.begin(); first != a.parts.end(); ++first, ++second) {
    const entry& x = first->second;
    const entry& y = second->second;
    if (std::tie(x.dtype, x.shape) != std::tie(y.dtype, y.shape))
      return std::tie(x.dtype, x.shape) < std::tie(y.dtype, y.shape);
    if (const int order = data.substr(x.offset, x.bytes).compare(data.substr(y.offset, y.bytes))) return order < 0;
  }
  return false;
}

}  // namespace

std::map<std::string, std::string> find_twins(const model& source, std::string_view data, const model& target) {
  using named_tensor = decltype(source.tensors)::value_type;
  const auto is_less = [data](const named_tensor* a, const named_tensor* b) {
    return comes_before(a->second, b->second, data);
  };
  std::set<const named_tensor*, decltype(is_less)> seen(is_less);
  std::map<std::string, std::string> twins;
  for (const named_tensor& named : source.tensors) {
    if (same_storage(named.second, target.tensors.at(named.first))) continue;
    if (const auto [first, is_new] = seen.insert(&named); !is_new) twins[named.first] = (*first)->first;
  }
  return twins;
}

}  // namespace checkpoint
