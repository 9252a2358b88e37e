#include "twins.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "plan.hpp"

namespace checkpoint {

std::map<std::string, std::string> find_twins(const model& source, std::string_view data, const model& target) {
  using named_tensor = decltype(source.tensors)::value_type;
  const auto part_is_less = [data](const auto& a, const auto& b) {
    const auto key = [data](const entry& array) {
      return std::tuple<const std::string&, const extents&, std::string_view>(array.dtype, array.shape,
                                                                              data.substr(array.offset, array.bytes));
    };
    return key(a.second) < key(b.second);
  };
  // In order of their bytes, so that tensors which differ are read only as far as they agree.
  const auto is_less = [&](const named_tensor* first, const named_tensor* second) {
    const tensor& a = first->second;
    const tensor& b = second->second;
    const auto form = [](const tensor& stored) { return std::tie(stored.shape, stored.quantized, stored.group_size); };
    if (form(a) != form(b)) return form(a) < form(b);
    return std::lexicographical_compare(a.parts.begin(), a.parts.end(), b.parts.begin(), b.parts.end(), part_is_less);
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
