// What driver/accuracy.py calls: a matrix of weights, taken to each format and back.
#include <chrono>
#include <fewbits/fewbits.hpp>
#include <fewbits/ggml.hpp>
#include <fewbits/weights.hpp>
#include <iterator>
#include <vector>

namespace {

namespace fb = fewbits;

/// Mirrors `Trip` in accuracy.py. Without `importance` the recipe is the plain one.
struct trip {
  const float* in;
  const float* importance;
  float* out;
  std::int64_t rows, columns;
  double seconds;  // on the way there
  double bytes;
};

std::size_t count_of(const trip& t) { return static_cast<std::size_t>(t.rows * t.columns); }

/// Times `call(values, importance...)`.
template <bool TakesImportance, class Call>
fb::status timed(trip& t, Call call) {
  const auto values = fb::view(t.in, {t.rows, t.columns});
  const auto start = std::chrono::steady_clock::now();
  fb::status outcome = fb::errc::invalid_option;
  if (t.importance == nullptr) {
    outcome = call(values);
  } else if constexpr (TakesImportance) {
    outcome = call(values, fb::importance(fb::view(t.importance, t.columns)));
  }
  t.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return outcome;
}

template <class Block>
fb::status through_blocks(trip& t) {
  std::vector<Block> blocks(count_of(t) / Block::elements);
  t.bytes = static_cast<double>(blocks.size() * sizeof(Block));
  FEWBITS_TRY(timed<true>(t, [&](auto values, auto... weights) { return fb::encode(values, blocks, weights...); }));
  return fb::decode(blocks, fb::view(t.out, count_of(t)));
}

/// For 4-bit codes, with `side_bits` for each group of `size`.
template <class Code, class... Recipes, class Scheme>
fb::status through_scheme(trip& t, const Scheme& scheme, double side_bits, double size) {
  constexpr bool searches = (std::is_same_v<Recipes, fb::search_scales_t> || ...);
  std::vector<Code> codes(count_of(t) / 2);
  t.bytes = static_cast<double>(count_of(t)) * (4 + side_bits / size) / 8;
  FEWBITS_TRY(timed<searches>(t, [&](auto values, auto... weights) {
    return fb::quantize_dynamic(values, codes, scheme, Recipes{}..., weights...);
  }));
  return fb::dequantize(codes, fb::view(t.out, {t.rows, t.columns}), scheme);
}

template <class T>
std::vector<T> one_for_each(std::size_t size, const trip& t) {
  return std::vector<T>(count_of(t) / size);
}

template <class... Recipes>
fb::status int4(trip& t) {
  return through_scheme<fb::int4x2, Recipes...>(t, fb::per_block(one_for_each<fb::f16>(32, t), 1, 32), 16, 32);
}

template <class... Recipes>
fb::status uint4(trip& t) {
  const auto scheme = fb::per_block(one_for_each<fb::f16>(32, t), one_for_each<fb::uint4x2>(64, t), 1, 32);
  return through_scheme<fb::uint4x2, Recipes...>(t, scheme, 20, 32);
}

template <class... Recipes>
fb::status nf4(trip& t) {
  return through_scheme<fb::uint4x2, Recipes...>(t, fb::per_block(one_for_each<float>(64, t), fb::nf4, 1, 64), 32, 64);
}

template <class... Recipes>
fb::status nvfp4(trip& t) {
  float scale = 0;
  FEWBITS_TRY(fb::nvfp4_tensor_scale(fb::view(t.in, count_of(t)), scale));
  return through_scheme<fb::e2m1x2, Recipes...>(t, fb::nvfp4(one_for_each<fb::e4m3fn>(16, t), -1, scale), 8, 16);
}

template <class... Recipes>
fb::status mx_e2m1(trip& t) {
  return through_scheme<fb::e2m1x2, Recipes...>(t, fb::mx(one_for_each<fb::e8m0fnu>(32, t)), 8, 32);
}

using namespace fb::ggml;
using search = fb::search_scales_t;

const struct {
  const char* name;
  fb::status (*there_and_back)(trip&);
} formats[] = {
    {"Q8_0", through_blocks<q8_0>},
    {"Q6_K", through_blocks<q6_k>},
    {"Q5_1", through_blocks<q5_1>},
    {"Q5_K", through_blocks<q5_k>},
    {"Q5_0", through_blocks<q5_0>},
    {"Q4_1", through_blocks<q4_1>},
    {"Q4_K", through_blocks<q4_k>},
    {"IQ4_NL", through_blocks<iq4_nl>},
    {"Q4_0", through_blocks<q4_0>},
    {"IQ4_XS", through_blocks<iq4_xs>},
    {"Q3_K", through_blocks<q3_k>},
    {"Q2_K", through_blocks<q2_k>},
    {"uint4 with zero points", uint4<>},
    {"uint4 with zero points, searched", uint4<search>},
    {"int4", int4<>},
    {"int4, signed peak", int4<fb::signed_peak_t>},
    {"int4, searched", int4<search>},
    {"NF4", nf4<>},
    {"NF4, searched", nf4<search>},
    {"NVFP4", nvfp4<>},
    {"NVFP4, searched", nvfp4<search>},
    {"MXFP4", mx_e2m1<>},
    {"MXFP4, searched", mx_e2m1<search>},
};

}  // namespace

/// Null past the last.
extern "C" const char* format_name(std::size_t index) {
  return index < std::size(formats) ? formats[index].name : nullptr;
}

/// Null, or the message of an error.
extern "C" const char* round_trip(std::size_t index, trip& t) {
  const fb::status outcome = formats[index].there_and_back(t);
  return outcome.ok() ? nullptr : fb::message(outcome);
}
