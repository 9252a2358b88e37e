// Loops that only move a workload's bytes. Each tuning is a peer called "copy loop ..."; the driver keeps the best.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#include "harness/registry.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace bench {
namespace {

constexpr std::size_t line = 64;
enum class store { ordinary, non_temporal, update };

#ifdef __AVX2__
struct narrow_lanes {
  using vector = long long __attribute__((vector_size(32)));
  static void stream(char* to, vector value) { _mm256_stream_si256(reinterpret_cast<__m256i*>(to), value); }
};
void fence() { _mm_sfence(); }

// Keeps the loads that made `value`.
template <class Vector>
void keep(Vector value) {
  asm volatile("" : : "v"(value));
}
#else
struct narrow_lanes {
  using vector = long long __attribute__((vector_size(16)));
  static void stream(char* to, vector value) { std::memcpy(to, &value, sizeof value); }
};
void fence() {}
void keep(narrow_lanes::vector value) { [[maybe_unused]] volatile narrow_lanes::vector kept = value; }
#endif

#ifdef __AVX512F__
struct wide_lanes {
  using vector = long long __attribute__((vector_size(64)));
  static void stream(char* to, vector value) { _mm512_stream_si512(reinterpret_cast<__m512i*>(to), value); }
};
#endif

template <class Lanes>
auto load(const char* from) {
  typename Lanes::vector value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Reads `In` lines and writes `Out`. What is written is never zero: some CPUs move zeros faster.
template <class Lanes, std::size_t In, std::size_t Out, store Store>
void step(const char* in, char* out, std::size_t prefetch, typename Lanes::vector& value) {
  constexpr std::size_t width = sizeof value;
  if constexpr (In > 0) {
    if (prefetch != 0) {
      for (std::size_t k = 0; k < In; ++k) __builtin_prefetch(in + prefetch + k * line, 0, 1);
    }
    value = load<Lanes>(in);
#pragma GCC unroll 16
    for (std::size_t k = width; k < In * line; k += width) value ^= load<Lanes>(in + k);
  }
  if constexpr (Out == 0 || Store == store::update) keep(value);
  if constexpr (Out > 0) {
#pragma GCC unroll 16
    for (std::size_t k = 0; k < Out * line; k += width) {
      if constexpr (Store == store::non_temporal) {
        Lanes::stream(out + k, value);
      } else {
        // An update writes back what it read: other bits could be NaNs or subnormals, and slow the next contestant.
        const auto stored = Store == store::update ? load<Lanes>(out + k) : value;
        if constexpr (Store == store::update) asm volatile("" : : : "memory");
        std::memcpy(out + k, &stored, width);
      }
    }
  }
}

struct tuning {
  bool non_temporal;
  std::size_t streams;
  std::size_t prefetch;
};

template <class Lanes, std::size_t In, std::size_t Out, store Store>
void move(const char* in, char* out, std::size_t steps, tuning how) {
  auto value = typename Lanes::vector{} + 0x0123456789ABCDEF;
  const auto at = [&](std::size_t i, std::size_t prefetch) {
    step<Lanes, In, Out, Store>(in + i * In * line, out + i * Out * line, prefetch, value);
    asm volatile("" : : : "memory");  // Keeps the loop from becoming a call of memcpy or memset.
  };
  // Streams that are a power of two apart collide in the cache.
  const std::size_t gap = how.streams == 2 && steps > 1024 ? steps / 2 - 37 : 0;
  for (std::size_t i = 0; i < gap; ++i) {
    at(i, how.prefetch);
    at(i + gap, how.prefetch);
  }
  if (how.prefetch == 0) {
#pragma GCC unroll 4
    for (std::size_t i = 2 * gap; i < steps; ++i) at(i, 0);
  } else {
    for (std::size_t i = 2 * gap; i < steps; ++i) at(i, how.prefetch);
  }
  if constexpr (Store == store::non_temporal) fence();
}

char* line_of(const void* pointer) {
  auto* byte = const_cast<char*>(static_cast<const char*>(pointer));
  return byte - reinterpret_cast<std::uintptr_t>(byte) % line;
}

template <class Lanes, std::size_t In, std::size_t Out>
call with_ratio(const workload& w, tuning how) {
  const std::size_t unit = std::max(In, Out) * line;
  const std::size_t steps = (std::max(w.in_bytes, w.out_bytes) + unit - 1) / unit;
  auto* const kernel = w.spec->kind == result::update ? move<Lanes, In, Out, store::update>
                       : how.non_temporal             ? move<Lanes, In, Out, store::non_temporal>
                                                      : move<Lanes, In, Out, store::ordinary>;
  char* const in = line_of(w.in);
  char* const out = line_of(w.out);
  // Scales and zero points count as one more read.
  const std::size_t scale_bytes = w.side_bytes - (w.zero_points != nullptr ? static_cast<std::size_t>(w.groups) : 0);
  const auto read = [how](const void* data, std::size_t bytes) {
    if (bytes >= 4 * line)
      move<Lanes, 4, 0, store::ordinary>(static_cast<const char*>(data), nullptr, bytes / (4 * line), how);
  };
  return [=, &w] {
    if (w.spec->passes == 2) read(in, w.in_bytes);
    read(w.scales, scale_bytes);
    read(w.zero_points, w.side_bytes - scale_bytes);
    kernel(in, out, steps, how);
  };
}

template <class Lanes>
call prepare(const workload& w, tuning how) {
  const std::size_t in = w.in_bytes, out = w.out_bytes;
  if (how.non_temporal && (w.spec->kind == result::update || w.spec->kind == result::summary)) return {};
  if (w.spec->kind == result::summary) return with_ratio<Lanes, 4, 0>(w, how);
  if (in == 0) return with_ratio<Lanes, 0, 4>(w, how);
  // A block format's ratio is rounded up, so its copy loop moves somewhat less than it does.
  if (in > 8 * out && in <= 16 * out) return with_ratio<Lanes, 16, 1>(w, how);
  if (in > 4 * out && in <= 8 * out) return with_ratio<Lanes, 8, 1>(w, how);
  if (in > 3 * out && in <= 4 * out) return with_ratio<Lanes, 4, 1>(w, how);
  if (in == 2 * out) return with_ratio<Lanes, 2, 1>(w, how);
  if (in == out) return with_ratio<Lanes, 1, 1>(w, how);
  if (2 * in == out) return with_ratio<Lanes, 1, 2>(w, how);
  if (3 * in == out) return with_ratio<Lanes, 1, 3>(w, how);
  if (out > 3 * in && out <= 4 * in) return with_ratio<Lanes, 1, 4>(w, how);
  if (out > 4 * in && out <= 8 * in) return with_ratio<Lanes, 1, 8>(w, how);
  if (out > 8 * in && out <= 16 * in) return with_ratio<Lanes, 1, 16>(w, how);
  throw std::invalid_argument("there is no copy loop for this ratio of bytes");
}

template <class Lanes>
struct tunings {
  tunings() {
    const tuning all[] = {{false, 1, 0}, {false, 2, 0},   {false, 1, 1024}, {true, 1, 0},
                          {true, 2, 0},  {true, 1, 1024}, {true, 2, 1024},  {true, 1, 4096}};
    for (const tuning how : all) {
      const std::string name = "copy loop " + std::to_string(sizeof(typename Lanes::vector)) + " B, " +
                               (how.non_temporal ? "non-temporal" : "ordinary") + ", streams " +
                               std::to_string(how.streams) + ", prefetch " + std::to_string(how.prefetch);
      all_peers().push_back({name, [how](const workload& w) { return prepare<Lanes>(w, how); }});
    }
  }
};

const tunings<narrow_lanes> narrow_tunings;
#ifdef __AVX512F__
const tunings<wide_lanes> wide_tunings;
#endif

}  // namespace
}  // namespace bench
