// Times a loop over each function of value.hpp and the tensor call with its bits, by turns, in cache.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fewbits/fewbits.hpp>
#include <functional>
#include <vector>

namespace {

namespace fb = fewbits;

constexpr std::size_t count = 8192;

void require(bool holds, const char* name) {
  if (holds) return;
  std::fprintf(stderr, "%s: a call failed, or the loop gave other bits\n", name);
  std::exit(1);
}

double nanoseconds_each(const std::function<void()>& work) {
  constexpr int times = 20;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < times; ++i) work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / times / count;
}

/// `loop(pointer)` and `call(vector)` each write `count` elements.
template <class Out, class Loop, class Call>
void print_row(const char* name, Loop loop, Call call) {
  std::vector<Out> looped(count), called(count);
  double best_loop = 1e9, best_call = 1e9;
  for (int round = 0; round < 25; ++round) {
    best_loop = std::min(best_loop, nanoseconds_each([&] { loop(looped.data()); }));
    best_call = std::min(best_call, nanoseconds_each([&] { require(call(called).ok(), name); }));
  }
  require(std::memcmp(looped.data(), called.data(), count * sizeof(Out)) == 0, name);
  std::printf("| %s | %.2f | %.2f |\n", name, best_loop, best_call);
}

template <class Function>
auto for_each_index(Function value) {
  return [value](auto* out) {
    const Function copy = value;  // A store of bytes could otherwise change what it captured.
    for (std::size_t i = 0; i < count; ++i) out[i] = copy(i);
  };
}

}  // namespace

int main(int argc, char** /*argv*/) {
  // From `argc`, so that the compiler knows neither.
  const fb::stochastic rounding{static_cast<std::uint64_t>(argc)};
  const float scale = 0.03F * static_cast<float>(argc);
  const auto normal = fb::defer({count}, fb::normal{}, 1);
  std::vector<float> values(count);
  std::vector<std::int8_t> codes(count);
  fb::sampler source;
  require(fb::materialize(normal, values).ok() && fb::quantize(values, codes, fb::per_tensor(scale)).ok() &&
              fb::make_sampler(normal, source).ok(),
          "the inputs");
  const float* const x = values.data();
  const std::int8_t* const q = codes.data();
  const auto nearest = [&](auto& out) { return fb::convert(values, out); };
  const auto stochastic = [&](auto& out) { return fb::convert(values, out, rounding); };

  std::printf("| function | loop, ns | tensor call on %s, ns |\n| --- | --- | --- |\n", fb::name(fb::active_isa()));
  print_row<fb::bf16>("`to_bf16`", for_each_index([=](std::size_t i) { return fb::to_bf16(x[i]); }), nearest);
  print_row<fb::e4m3fn>("`value_cast` to e4m3fn",
                        for_each_index([=](std::size_t i) { return fb::value_cast<fb::e4m3fn>(x[i]); }), nearest);
  const auto by_blocks = [=](fb::bf16* out) {
    for (std::size_t i = 0; i < count; i += 8) {
      const fb::draw_block draws = fb::draws_at(rounding, i);
      for (std::size_t k = 0; k < 8; ++k) out[i + k] = fb::value_cast<fb::bf16>(x[i + k], draws[k]);
    }
  };
  print_row<fb::bf16>("`value_cast` to bf16, with `draws_at`", by_blocks, stochastic);
  print_row<fb::bf16>("`value_cast` to bf16, with `draw_at`", for_each_index([=](std::size_t i) {
                        return fb::value_cast<fb::bf16>(x[i], fb::draw_at(rounding, i));
                      }),
                      stochastic);
  print_row<std::int8_t>("`quantize_value` to int8",
                         for_each_index([=](std::size_t i) { return fb::quantize_value<std::int8_t>(x[i], scale); }),
                         [&](auto& out) { return fb::quantize(values, out, fb::per_tensor(scale)); });
  print_row<float>("`dequantize_value` from int8",
                   for_each_index([=](std::size_t i) { return fb::dequantize_value(q[i], scale); }),
                   [&](auto& out) { return fb::dequantize(codes, out, fb::per_tensor(scale)); });
  print_row<float>("`value_at`, normal", for_each_index([=](std::size_t i) { return fb::value_at(source, i); }),
                   [&](auto& out) { return fb::materialize(normal, out); });
}
