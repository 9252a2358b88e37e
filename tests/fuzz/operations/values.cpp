#include "values.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace fuzz {
namespace {

using u64 = std::uint64_t;

u64 next(u64& state) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state ^ (state >> 32);
}

u64 low_bits(int count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

u64 special_value(choices& in, element type) {
  const u64 largest = low_bits(type.bits - 1);
  const u64 least_normal = u64{1} << type.mantissa_bits;
  const u64 infinity = largest & ~(least_normal - 1);
  const std::array<u64, 5> anchors{0, infinity, least_normal, largest, in.word()};
  const u64 anchor = anchors[static_cast<std::size_t>(in.pick(5))];
  const u64 sign = in.pick(2) == 1 ? largest + 1 : 0;
  return (anchor + static_cast<u64>(in.around_zero(1))) ^ sign;
}

}  // namespace

void fill(choices& in, element type, std::uint8_t* data, std::size_t bytes) {
  if (type.bits > 64) type.bits = 8;  // A block is any bytes.
  const auto size = static_cast<std::size_t>(std::max(type.bits / 8, 1));
  const int exponent_bits = type.bits - 1 - type.mantissa_bits;
  u64 state = static_cast<u64>(in.pick(256));
  const int style = in.pick(4);  // 0 and 1 are tame, 2 has any one magnitude, 3 is any bits
  const int scale = style == 2 ? in.around_zero(127) : in.around_zero(3);
  const u64 spread = 1 + static_cast<u64>(in.pick(8));
  const u64 dropped = low_bits(in.pick(type.mantissa_bits + 1));
  for (std::size_t at = 0; at + size <= bytes; at += size) {
    u64 bits = next(state);
    if (style < 3 && type.mantissa_bits != 0) {
      const u64 exponent = low_bits(exponent_bits - 1) + static_cast<u64>(scale) - next(state) % spread;
      const u64 field = low_bits(exponent_bits) << type.mantissa_bits;
      bits = (bits & ~field & ~dropped) | (exponent << type.mantissa_bits & field);
    } else if (style < 3 && type.bits > 8) {
      bits = static_cast<u64>(static_cast<std::int64_t>(bits) >> (63 - std::abs(scale) % 64));
    }
    std::memcpy(data + at, &bits, size);
  }
  for (int left = in.pick(8) - 4; left > 0 && bytes >= size; --left) {
    const u64 bits = special_value(in, type);
    std::memcpy(data + in.word() % (bytes / size) * size, &bits, size);
  }
}

}  // namespace fuzz
