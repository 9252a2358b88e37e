// The loops that a user would write to quantize and dequantize.
#include <type_traits>
#include <vector>

#include "peers/loops.hpp"

namespace bench {
namespace {

using std::int64_t;
using std::int8_t;
using std::uint8_t;

// Calls `use(length)` with a constant where a user would know the length, so that the compiler can unroll.
template <class Use>
call with_length(int64_t length, Use use) {
  switch (length) {
    case 3: return use(std::integral_constant<int64_t, 3>{});
    case 9: return use(std::integral_constant<int64_t, 9>{});
    case 16: return use(std::integral_constant<int64_t, 16>{});
    case 32: return use(std::integral_constant<int64_t, 32>{});
    default: return use(length);
  }
}

// Each group of `length` elements has one scale. `factor` is computed once for each, as a reciprocal would be.
template <class In, class Out, class Length, class Factor, class Function>
void by_runs(const workload w, Length length, Factor factor, Function function) {
  for (int64_t group = 0; group < w.groups; ++group) {
    const float scale = factor(static_cast<const float*>(w.scales)[group]);
    const int zero_point = w.zero_points != nullptr ? static_cast<const int8_t*>(w.zero_points)[group] : 0;
    map(static_cast<const In*>(w.in) + group * length, static_cast<Out*>(w.out) + group * length, length,
        [=](In x) { return function(x, scale, zero_point); });
  }
}

template <class In, class Out, class Length, class Function>
void by_columns(const In* __restrict in, Out* __restrict out, int64_t rows, Length cols, const float* scales,
                const int* zero_points, Function function) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t col = 0; col < cols; ++col) {
      out[row * cols + col] = function(in[row * cols + col], scales[col], zero_points[col]);
    }
  }
}

// Each column of each band of rows has one scale.
template <class In, class Out, class Length, class Factor, class Function>
call by_bands(const workload& w, Length cols, Factor factor, Function function) {
  const auto width = static_cast<std::size_t>(w.cols);
  return [=, scales = std::vector<float>(width), zero_points = std::vector<int>(width)]() mutable {
    for (int64_t row = 0, group = 0; row < w.rows; row += w.group_rows, group += cols) {
      map(static_cast<const float*>(w.scales) + group, scales.data(), cols, factor);
      if (w.zero_points != nullptr)
        std::copy_n(static_cast<const int8_t*>(w.zero_points) + group, width, zero_points.data());
      by_columns(static_cast<const In*>(w.in) + row * cols, static_cast<Out*>(w.out) + row * cols,
                 std::min(w.group_rows, w.rows - row), cols, scales.data(), zero_points.data(), function);
    }
  };
}

template <class In, class Out, class Factor, class Function>
call under_scheme(const workload& w, Factor factor, Function function) {
  if (w.scales == nullptr) {
    return elementwise<In, Out>(
        w, [=, scale = factor(w.scale), zero_point = w.zero_point](In x) { return function(x, scale, zero_point); });
  }
  if (w.spec->group_cols == 1)
    return with_length(w.cols, [&](auto cols) { return by_bands<In, Out>(w, cols, factor, function); });
  return with_length(w.group_cols,
                     [&](auto length) -> call { return [=] { by_runs<In, Out>(w, length, factor, function); }; });
}

const auto reciprocal = [](float scale) { return 1 / scale; };
const auto unchanged = [](float scale) { return scale; };
const auto to_int8 = [](float x, float inverse, int zero_point) {
  return to_code<int8_t>(x * inverse, static_cast<float>(zero_point));
};
const auto from_int8 = [](int8_t code, float scale, int zero_point) {
  return static_cast<float>(code - zero_point) * scale;
};

struct extremes {
  float lo = 0, hi = 0;
};

extremes extremes_of(const float* x, int64_t count) {
  float lo = 0, hi = 0;
  // Without this the compiler may not reorder the comparisons, and stays scalar.
#pragma omp simd reduction(min : lo) reduction(max : hi)
  for (int64_t i = 0; i < count; ++i) {
    lo = x[i] < lo ? x[i] : lo;
    hi = x[i] > hi ? x[i] : hi;
  }
  return {lo, hi};
}

float widened(float x) { return x; }
float widened(std::uint16_t x) { return from_bf16(x); }

// As integers, whose comparisons the compiler may reorder.
template <class In>
float largest_magnitude(const In* x, int64_t count) {
  std::int32_t largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, bit_cast<std::int32_t>(widened(x[i])) & 0x7FFFFFFF);
  return bit_cast<float>(largest);
}

template <class Code>
call dynamic(const workload& w, float lowest) {
  return [w, lowest] {
    const int64_t length = w.count / w.groups;
    for (int64_t group = 0; group < w.groups; ++group) {
      const float* in = static_cast<const float*>(w.in) + group * length;
      const extremes range = extremes_of(in, length);
      const float scale = (range.hi - range.lo) / 255, inverse = 1 / scale, least = lowest;
      const float zero_point = least - std::nearbyint(range.lo / scale);
      if (w.scales != nullptr) {
        static_cast<float*>(w.scales)[group] = scale;
        static_cast<Code*>(w.zero_points)[group] = static_cast<Code>(zero_point);
      }
      map(in, static_cast<Code*>(w.out) + group * length, length,
          [=](float x) { return to_code<Code>(x * inverse, zero_point, least, least + 255); });
    }
  };
}

template <class In>
call symmetric_int8(const workload& w) {
  return with_length(w.group_cols, [&w](auto length) -> call {
    return [w, length] {
      const int64_t stride = length + w.out_stride - w.cols;
      for (int64_t group = 0; group < w.groups; ++group) {
        const In* in = static_cast<const In*>(w.in) + group * length;
        const float scale = largest_magnitude(in, length) / 127.5f, inverse = 1 / scale;
        static_cast<float*>(w.scales)[group] = scale;
        map(in, static_cast<int8_t*>(w.out) + group * stride, length,
            [=](In x) { return to_code<int8_t>(widened(x) * inverse, 0); });
      }
    };
  });
}

constexpr int64_t int4_block = 32;

template <class In, bool Choose>
void to_int4_blocks(const In* __restrict in, uint8_t* __restrict out, float* __restrict scales, int64_t blocks) {
  for (int64_t block = 0; block < blocks; ++block, in += int4_block, out += int4_block / 2) {
    if constexpr (Choose) scales[block] = largest_magnitude(in, int4_block) / 7.5f;
    const auto nibble = [inverse = 1 / scales[block]](In x) {
      return to_code<int>(widened(x) * inverse, 0, -8, 7) & 15;
    };
    for (int64_t i = 0; i < int4_block / 2; ++i)
      out[i] = static_cast<uint8_t>(nibble(in[2 * i]) | nibble(in[2 * i + 1]) << 4);
  }
}

void from_int4_blocks(const uint8_t* __restrict in, float* __restrict out, const float* scales, int64_t blocks) {
  for (int64_t block = 0; block < blocks; ++block, in += int4_block / 2, out += int4_block) {
    for (int64_t i = 0; i < int4_block / 2; ++i) {
      out[2 * i] = static_cast<float>(((in[i] & 15) ^ 8) - 8) * scales[block];
      out[2 * i + 1] = static_cast<float>(((in[i] >> 4) ^ 8) - 8) * scales[block];
    }
  }
}

template <class In, class Out, class Loop>
call in_int4_blocks(const workload& w, Loop loop) {
  if (w.group_cols != int4_block) return {};
  return over_buffers<In, Out>(
      w, [loop, w](const In* in, Out* out, int64_t) { loop(in, out, static_cast<float*>(w.scales), w.groups); });
}

void error_report(const float* in, double* figures, int64_t count, float scale) {
  double signal = 0, noise = 0;
  float largest = 0;
  const float inverse = 1 / scale;
#pragma omp simd reduction(+ : signal, noise) reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) {
    const float error = std::fabs(in[i] - to_code<float>(in[i] * inverse, 0) * scale);
    largest = error > largest ? error : largest;
    signal += static_cast<double>(in[i]) * in[i];
    noise += static_cast<double>(error) * error;
  }
  figures[0] = largest;
  figures[1] = std::sqrt(noise / static_cast<double>(count));
  figures[2] = 10 * std::log10(signal / noise);
}

call column_ranges(const workload& w) {
  const auto width = static_cast<std::size_t>(w.cols);
  return [w, width, lows = std::vector<float>(width), highs = std::vector<float>(width)]() mutable {
    float* const lo = lows.data();
    float* const hi = highs.data();
    std::fill_n(lo, width, 0.0f);
    std::fill_n(hi, width, 0.0f);
    for (int64_t row = 0; row < w.rows; ++row) {
      const float* x = static_cast<const float*>(w.in) + row * w.cols;
      for (std::size_t col = 0; col < width; ++col) {
        lo[col] = x[col] < lo[col] ? x[col] : lo[col];
        hi[col] = x[col] > hi[col] ? x[col] : hi[col];
      }
    }
    for (std::size_t col = 0; col < width; ++col) static_cast<extremes*>(w.out)[col] = {lo[col], hi[col]};
  };
}

call prepare_dynamic(const workload& w) {
  if (is(w, "ranges", "f32", "f32")) return column_ranges(w);
  if (is(w, "dynamic", "f32", "u8")) return dynamic<uint8_t>(w, 0);
  if (is(w, "dynamic", "f32", "i8"))
    return w.spec->has_zero_points ? dynamic<int8_t>(w, -128) : symmetric_int8<float>(w);
  if (is(w, "dynamic", "bf16", "i8") && !w.spec->has_zero_points) return symmetric_int8<std::uint16_t>(w);
  if (is(w, "dynamic", "bf16", "i4"))
    return in_int4_blocks<std::uint16_t, uint8_t>(w, to_int4_blocks<std::uint16_t, true>);
  if (is(w, "dynamic", "f32", "i4")) return in_int4_blocks<float, uint8_t>(w, to_int4_blocks<float, true>);
  if (!is(w, "choose", "f32", "f32")) return {};
  return over_buffers<float, float>(w, [](const float* in, float* scale, int64_t count) {
    const extremes range = extremes_of(in, count);
    *scale = (range.hi - range.lo) / 255;
  });
}

call prepare(const workload& w) {
  const float scale = w.scale, inverse = 1 / scale, zero_point = static_cast<float>(w.zero_point);
  const auto to_uint8 = [=](float x) { return to_code<uint8_t>(x * inverse, zero_point, 0, 255); };
  if (is(w, "quantize", "f32", "i8")) return under_scheme<float, int8_t>(w, reciprocal, to_int8);
  if (is(w, "dequantize", "i8", "f32")) return under_scheme<int8_t, float>(w, unchanged, from_int8);
  if (is(w, "quantize_dividing", "f32", "i8"))
    return elementwise<float, int8_t>(w, [=](float x) { return to_code<int8_t>(x / scale, zero_point); });
  if (is(w, "quantize", "f32", "u8")) return elementwise<float, uint8_t>(w, to_uint8);
  if (is(w, "quantize", "bf16", "u8"))
    return elementwise<std::uint16_t, uint8_t>(w, [=](std::uint16_t x) { return to_uint8(from_bf16(x)); });
  if (is(w, "quantize", "f32", "i4")) return in_int4_blocks<float, uint8_t>(w, to_int4_blocks<float, false>);
  if (is(w, "dequantize", "i4", "f32")) return in_int4_blocks<uint8_t, float>(w, from_int4_blocks);
  if (is(w, "fake_quantize", "f32", "f32")) {
    return elementwise<float, float>(
        w, [=](float x) { return (to_code<float>(x * inverse, zero_point) - zero_point) * scale; });
  }
  if (is(w, "requantize", "i8", "i8")) {
    return elementwise<int8_t, int8_t>(w, [=, from = w.zero_point](int8_t code) {
      return to_int8(from_int8(code, scale, from), 1 / constants::requantized_scale, 0);
    });
  }
  if (is(w, "accumulate", "u8", "f32")) {
    return over_buffers<uint8_t, float>(w, [=](const uint8_t* __restrict in, float* __restrict out, int64_t count) {
      for (int64_t i = 0; i < count; ++i) out[i] += (static_cast<float>(in[i]) - zero_point) * scale;
    });
  }
  if (is(w, "measure_error", "f32", "f64")) {
    return over_buffers<float, double>(
        w, [=](const float* in, double* out, int64_t count) { error_report(in, out, count, scale); });
  }
  return prepare_dynamic(w);
}

const peer_list peers{{"plain loop", prepare}};

}  // namespace
}  // namespace bench
