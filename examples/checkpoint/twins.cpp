#include "twins.hpp"

#include <fewbits/initializers.hpp>
#include <set>
#include <tuple>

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

bool has_same_bytes(const tensor& a, const tensor& b, std::string_view data) {
  return !comes_before(a, b, data) && !comes_before(b, a, data);
}

string_map find_twins(const model& source, std::string_view data,
                      const std::function<bool(const named_tensor&)>& is_rounded) {
  const auto is_less = [data](const named_tensor* a, const named_tensor* b) {
    return comes_before(a->second, b->second, data);
  };
  std::set<const named_tensor*, decltype(is_less)> seen(is_less);
  string_map twins;
  for (const named_tensor& named : source.tensors) {
    if (!is_rounded(named)) continue;
    if (const auto [first, is_new] = seen.insert(&named); !is_new) twins[named.first] = (*first)->first;
  }
  return twins;
}

std::uint64_t stream_for(const std::string& name, const string_map& twins) {
  return fewbits::stream_of(twins.count(name) != 0 ? twins.at(name) : name);
}

}  // namespace checkpoint
