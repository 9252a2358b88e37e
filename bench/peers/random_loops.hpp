// The stochastic workloads as scalar loops over any source of random words.
#pragma once

#include <array>
#include <tuple>

#include "peers/loops.hpp"

namespace bench {

// `source(block)` returns an array of random words, and all their bits are used. `visit(i, draw)` does element i.
template <class Source, class Visit>
call for_each_draw(const workload& w, Source source, Visit visit) {
  return [source, visit, count = w.count]() mutable {
    using draws = std::array<std::uint16_t, sizeof(source(0)) / 2>;
    constexpr auto width = static_cast<std::int64_t>(std::tuple_size_v<draws>);
    const Visit local = visit;
    const std::int64_t blocks = count / width;
    for (std::int64_t block = 0; block < blocks; ++block) {
      std::int64_t i = block * width;
      for (const std::uint16_t draw : bit_cast<draws>(source(block))) local(i++, draw);
    }
    const auto last = bit_cast<draws>(source(blocks));
    for (std::int64_t i = blocks * width; i < count; ++i) local(i, last[static_cast<std::size_t>(i % width)]);
  };
}

/// The call for a stochastic workload, or an empty one for any other.
template <class Source>
call random_loop(const workload& w, Source source) {
  using std::int64_t;
  using std::uint16_t;
  const auto* x = static_cast<const float*>(w.in);
  auto* out = static_cast<uint16_t*>(w.out);
  if (is(w, "draws", "none", "u16")) return for_each_draw(w, source, [=](int64_t i, uint16_t draw) { out[i] = draw; });
  if (is(w, "stochastic", "f32", "bf16")) {
    return for_each_draw(w, source, [=](int64_t i, uint16_t draw) { out[i] = stochastic_bf16(x[i], draw); });
  }
  if (is(w, "stochastic", "f32", "i8")) {
    auto* codes = static_cast<std::int8_t*>(w.out);
    const float inverse = 1 / w.scale, zero_point = static_cast<float>(w.zero_point);
    return for_each_draw(
        w, source, [=](int64_t i, uint16_t draw) { codes[i] = stochastic_int8(x[i] * inverse, zero_point, draw); });
  }
  if (is(w, "add_scaled", "bf16", "bf16")) {
    return for_each_draw(w, source, [=, in = static_cast<const uint16_t*>(w.in)](int64_t i, uint16_t draw) {
      out[i] = stochastic_bf16(from_bf16(out[i]) + constants::add_factor * from_bf16(in[i]), draw);
    });
  }
  return {};
}

}  // namespace bench
