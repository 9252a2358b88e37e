#include "trial.hpp"

#include <algorithm>

#include "../require.hpp"

namespace fuzz {
namespace {

std::size_t bytes_of(std::int64_t count, element type) { return static_cast<std::size_t>((count * type.bits + 7) / 8); }

bool is_found_while_writing(fb::errc code) {
  return code == fb::errc::out_of_range || code == fb::errc::non_finite || code == fb::errc::scale_overflow ||
         code == fb::errc::invalid_factor;
}

}  // namespace

void* trial::allocate(const layout& where, element type, bool is_input, std::size_t least_bytes) {
  const auto misalignment = static_cast<std::size_t>(pick(2) == 0 ? 0 : pick(64));
  const std::size_t own_bytes = bytes_of(where.span, type);
  std::vector<std::uint8_t> bytes(misalignment + std::max({own_bytes, least_bytes, std::size_t{1}}), 0xA5);
  fill(*this, type, bytes.data() + misalignment, own_bytes);
  std::vector<std::uint8_t> before = bytes;
  const std::size_t begin = misalignment + bytes_of(where.unused, type);
  blocks_.push_back({std::move(bytes), std::move(before), begin, is_input ? misalignment + own_bytes : begin});
  must_fail_ |= where.is_invalid;
  return blocks_.back().bytes.data() + misalignment;
}

std::pair<void*, void*> trial::allocate_pair(const layout& from, element in, const layout& to, element out) {
  const int placement = pick(16);
  if (placement < 12) {
    void* const source = allocate(from, in, true);
    void* const target = allocate(to, out, false);
    if (!rarely()) return {source, target};
    must_fail_ |= from.span != 0;
    return {nullptr, target};
  }
  const std::size_t shift = placement < 15 ? 0 : static_cast<std::size_t>(pick(256));
  auto* const shared = static_cast<std::uint8_t*>(allocate(from, in, true, shift + bytes_of(to.span, out)));
  must_fail_ |= to.is_invalid;
  return {shared, shared + shift};
}

void trial::clear_signs_in_last_tensor() {
  block& last = blocks_.back();
  for (std::size_t end = last.bytes.size(); end >= last.input_begin + 4; end -= 4) last.bytes[end - 1] &= 0x7F;
  last.before = last.bytes;
}

fb::within trial::box() {
  fb::dims global = shape;
  fb::dims offsets = shape;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const int kind = pick(4);
    offsets[d] = kind == 0 ? 0 : kind < 3 ? pick(20) : static_cast<std::int64_t>(word() >> 30);
    global[d] += offsets[d] + (kind == 0 ? 0 : pick(20));
    if (rarely()) offsets[d] += around_zero(30);
  }
  return pick(2) == 0 ? fb::within(global, offsets, shape) : fb::within(global, offsets);
}

void trial::check_contract(fb::status result) const {
  const bool may_have_written = result.ok() || is_found_while_writing(result.code);
  FUZZ_REQUIRE(!must_fail_ || !may_have_written);
  if (result.ok()) return;
  for (const block& each : blocks_) {
    const std::size_t begin = may_have_written ? each.input_begin : 0;
    const std::size_t end = may_have_written ? each.input_end : each.bytes.size();
    FUZZ_REQUIRE(std::equal(each.bytes.data() + begin, each.bytes.data() + end, each.before.data() + begin));
  }
}

bool trial::same_memory(const trial& other) const {
  return std::equal(blocks_.begin(), blocks_.end(), other.blocks_.begin(), other.blocks_.end(),
                    [](const block& a, const block& b) { return a.bytes == b.bytes; });
}

}  // namespace fuzz
