// Times calls of runtime.hpp beside their typed namesakes, by turns, and prints the ratios of their speeds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fewbits/fewbits.hpp>
#include <fewbits/runtime.hpp>
#include <functional>
#include <vector>

namespace {

namespace fb = fewbits;

using call = std::function<fb::status()>;

double seconds_of(const call& operation, std::int64_t times) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < times; ++i) {
    if (const fb::status outcome = operation(); !outcome.ok()) {
      std::fprintf(stderr, "%s\n", fb::message(outcome));
      std::exit(1);
    }
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The median over several rounds.
double speed_ratio(const call& typed, const call& erased, std::int64_t count) {
  const std::int64_t times = 1 + (std::int64_t{1} << 23) / count;
  std::vector<double> ratios(9);
  for (double& ratio : ratios) ratio = seconds_of(typed, times) / seconds_of(erased, times);
  std::sort(ratios.begin(), ratios.end());
  return ratios[ratios.size() / 2];
}

constexpr std::int64_t columns = 768;
constexpr std::int64_t most_rows = 65536;

template <class T>
struct matrix {
  std::vector<T> all = std::vector<T>(most_rows * columns);

  fb::view<T> operator()(std::int64_t rows, std::int64_t width = columns) { return {all.data(), {rows, width}}; }
};

/// `make(rows)` gives the typed call and the other.
void print_row(const char* name, const std::function<std::pair<call, call>(std::int64_t)>& make) {
  std::printf("| %s |", name);
  for (const std::int64_t rows : {std::int64_t{1}, std::int64_t{128}, most_rows}) {
    const auto [typed, erased] = make(rows);
    const double ratio = speed_ratio(typed, erased, rows * columns);
    std::printf(ratio < 0.995 ? " **%.2f** |" : " %.2f |", ratio);  // A loss is bold, as on the rest of the page.
  }
  std::printf("\n");
}

// Views and schemes are made once, outside the timing.
#define ROW(text, name, in, out, ...)                                                                           \
  print_row(text, [&](std::int64_t rows) {                                                                      \
    return std::pair<call, call>([from = in(rows), to = out(rows)] { return fb::name(from, to, __VA_ARGS__); }, \
                                 [from = fb::any_view(in(rows)), to = fb::any_view(out(rows))] {                \
                                   return fb::runtime::name(from, to, __VA_ARGS__);                             \
                                 });                                                                            \
  })

#define SCHEME_ROW(text, name, in, out, typed, ...)                                                           \
  print_row(text, [&](std::int64_t rows) {                                                                    \
    return std::pair<call, call>(                                                                             \
        [from = in(rows), to = out(rows), scheme = (typed)] { return fb::name(from, to, scheme); },           \
        [from = fb::any_view(in(rows)), to = fb::any_view(out(rows)), scheme = fb::any_scheme(__VA_ARGS__)] { \
          return fb::runtime::name(from, to, scheme);                                                         \
        });                                                                                                   \
  })

}  // namespace

int main() {
  matrix<float> x, scales;
  matrix<fb::bf16> bf16s;
  matrix<fb::f16> f16s;
  matrix<std::int8_t> bytes;
  matrix<fb::int4x2> nibbles;
  matrix<fb::e5m2> e5m2;
  matrix<fb::e2m1x2> fp4;
  matrix<fb::e8m0fnu> powers;
  if (!fb::materialize(fb::defer({most_rows, columns}, fb::normal{}, 1), x(most_rows)).ok()) return 1;
  std::printf("| speed / the typed call's, on %s | 768 values | 96 Ki | 48 Mi |\n| --- | --- | --- | --- |\n",
              fb::name(fb::active_isa()));
  ROW("convert fp32 to bf16, stochastic", convert, x, bf16s, fb::stochastic{1});
  ROW("convert bf16 to f16 (staging cast)", convert, bf16s, f16s, fb::overflow::saturate);
  SCHEME_ROW("quantize fp32 to int8 per tensor", quantize, x, bytes, fb::per_tensor(0.1), fb::per_tensor(0.1));
  SCHEME_ROW("quantize_dynamic fp32 to int8 per token", quantize_dynamic, x, bytes, fb::per_token(scales(rows, 1)),
             fb::by_token{}, scales(rows, 1));
  SCHEME_ROW("quantize f16 to e5m2 per token (staging cast)", quantize, f16s, e5m2, fb::per_token(scales(rows, 1)),
             fb::by_token{}, scales(rows, 1));
  SCHEME_ROW("quantize_dynamic f16 to int8 per token (staging cast)", quantize_dynamic, f16s, bytes,
             fb::per_token(scales(rows, 1)), fb::by_token{}, scales(rows, 1));
  SCHEME_ROW("quantize_dynamic bf16 to MXFP4", quantize_dynamic, bf16s, fp4, fb::mx(powers(rows, 24)),
             fb::mx(fb::any_view(powers(rows, 24))));
  SCHEME_ROW("quantize_dynamic bf16 to int4 in blocks of 32", quantize_dynamic, bf16s, nibbles,
             fb::per_block(scales(rows, 24), 1, 32), fb::by_block{1, 32}, scales(rows, 24));
  SCHEME_ROW("dequantize int4 in blocks of 32 to bf16", dequantize, nibbles, bf16s,
             fb::per_block(scales(rows, 24), 1, 32), fb::by_block{1, 32}, scales(rows, 24));
  SCHEME_ROW("dequantize int4 in blocks of 32 to f16 (staging cast)", dequantize, nibbles, f16s,
             fb::per_block(scales(rows, 24), 1, 32), fb::by_block{1, 32}, scales(rows, 24));
}
