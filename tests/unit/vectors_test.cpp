// Results recorded from ExecuTorch, PyTorch, ONNX Runtime and ONNX.
#include <fewbits/fewbits.hpp>

#include "support/recorded.hpp"
#include "support/targets.hpp"

namespace vectors_test {
namespace {

SUITE_ON_EACH_TARGET(vectors);

template <class Action>
void with_code_type(const std::string& name, Action action) {
  if (name == "i8") return action(std::int8_t{});
  if (name == "u8") return action(std::uint8_t{});
  if (name == "i16") return action(std::int16_t{});
  if (name == "u16") return action(std::uint16_t{});
  if (name == "i4") return action(fb::int4x2{});
  if (name == "u4") return action(fb::uint4x2{});
  if (name == "i2") return action(fb::int2x4{});
  if (name == "u2") return action(fb::uint2x4{});
  if (name == "e4m3fn") return action(fb::e4m3fn{});
  if (name == "e5m2") return action(fb::e5m2{});
  if (name == "e2m1") return action(fb::e2m1x2{});
  FAIL() << "unknown type " << name;
}

/// Widening is exact, so one type serves for all.
std::vector<double> scales_of(const recorded_field& field) {
  std::vector<double> scales;
  for (const std::uint64_t bits : field.elements) {
    const float single = field.word == "f16" ? fb::to_float(from_bits<fb::f16>(bits)) : from_bits<float>(bits);
    scales.push_back(field.word == "f64" ? from_bits<double>(bits) : single);
  }
  return scales;
}

template <class Action>
fb::status with_scheme(const recorded_case& c, Action action) {
  const std::vector<double> scales = scales_of(c.at("scale"));
  const auto zero_points = packed<std::int64_t>(c.at("zero_point").elements);
  if (c.count("axis") == 0) return action(fb::per_tensor(scales, zero_points));
  if (c.count("block_size") == 0) return action(fb::per_channel(scales, zero_points, c.at("axis").integer()));
  return action(fb::per_block(scales, zero_points, c.at("axis").integer(), c.at("block_size").integer()));
}

fb::arithmetic arithmetic_of(const recorded_case& c) {
  return c.at("arithmetic").word == "divide" ? fb::arithmetic::divide : fb::arithmetic::reciprocal;
}

template <class T>
void expect_equal(const std::vector<T>& found, const recorded_field& wanted) {
  EXPECT_EQ(unpacked(found), unpacked(packed<T>(wanted.elements)));
}

template <class Code>
void check_quantize(const recorded_case& c, fb::isa set) {
  const auto x = packed<float>(c.at("x").elements);
  auto y = packed<Code>(patterns(x.size()));
  ASSERT_OK(with_scheme(c, [&](const auto& scheme) {
    return fb::quantize(fb::view(x.data(), c.at("x").shape), y, scheme, arithmetic_of(c), set);
  }));
  if constexpr (std::is_same_v<Code, fb::e2m1x2>) {
    // ONNX adds its zero point, which turns -0 into +0.
    patterns codes = unpacked(y);
    for (std::size_t i = 0; i < x.size(); ++i) codes[i] = codes[i] == 8 && x[i] == 0 ? 0 : codes[i];
    y = packed<Code>(codes);
  }
  expect_equal(y, c.at("y"));
}

template <class Code, class Out>
void check_dequantize(const recorded_case& c, fb::isa set) {
  const auto x = packed<Code>(c.at("x").elements);
  std::vector<Out> y(c.at("x").elements.size());
  ASSERT_OK(with_scheme(
      c, [&](const auto& scheme) { return fb::dequantize(fb::view(x.data(), c.at("x").shape), y, scheme, set); }));
  expect_equal(y, c.at("y"));
}

void check_dynamic(const recorded_case& c, fb::isa set) {
  const auto x = packed<float>(c.at("x").elements);
  std::vector<std::uint8_t> y(x.size());
  std::vector<float> scale(1);
  std::vector<std::int32_t> zero_point(1);
  ASSERT_OK(fb::quantize_dynamic(x, y, fb::per_tensor(scale, zero_point), arithmetic_of(c), set));
  expect_equal(scale, c.at("scale"));
  expect_equal(zero_point, c.at("zero_point"));
  expect_equal(y, c.at("y"));
}

void check_choice(const recorded_case& c, fb::isa set) {
  ASSERT_EQ(c.at("recipe").word, "executorch");
  const auto x = packed<float>(c.at("x").elements);
  std::vector<double> scales(c.at("scale").elements.size());
  std::vector<std::int64_t> zero_points(scales.size());
  ASSERT_OK(fb::choose_qparams<std::int16_t>(
      fb::view(x.data(), c.at("x").shape), fb::per_channel(scales, zero_points, c.at("axis").integer()),
      fb::recipe::executorch, fb::qrange{c.at("qmin").integer(), c.at("qmax").integer()}, set));
  expect_equal(scales, c.at("scale"));
  expect_equal(zero_points, c.at("zero_point"));
}

void check_stochastic(const recorded_case& c, fb::isa set) {
  const fb::stochastic rng{c.at("seed").natural(), c.at("stream").natural(), c.at("offset").natural()};
  const fb::generator rounds = c.at("rounds").integer() == 7 ? fb::generator::philox7 : fb::generator::philox10;
  const auto x = packed<float>(c.at("x").elements);
  std::vector<std::uint16_t> draws(x.size());
  std::vector<fb::bf16> y(x.size());
  ASSERT_OK(fb::draws(draws, rng, rounds, set));
  expect_equal(draws, c.at("draws"));
  ASSERT_OK(fb::convert(x, y, rng, rounds, set));
  expect_equal(y, c.at("y"));
}

void check_shards(const recorded_case& c) {
  const auto list = [&](const char* key) { return packed<std::int64_t>(c.at(key).elements); };
  std::vector<fb::placement> placements;
  for (const std::int64_t d : list("placements"))
    placements.push_back(d < 0 ? fb::placement::replicate() : fb::placement::shard(d));
  std::vector<std::int64_t> shapes;
  std::vector<std::int64_t> offsets;
  for (std::int64_t rank = 0; rank < c.at("offsets").shape[0]; ++rank) {
    fb::shard piece;
    ASSERT_OK(fb::find_shard(list("shape"), list("mesh"), placements, rank, piece));
    shapes.insert(shapes.end(), piece.shape.begin(), piece.shape.end());
    offsets.insert(offsets.end(), piece.offsets.begin(), piece.offsets.end());
  }
  expect_equal(shapes, c.at("local_shapes"));
  expect_equal(offsets, c.at("offsets"));
}

void check(const recorded_case& c, fb::isa set) {
  SCOPED_TRACE(c.at("case").word);
  const std::string& op = c.at("op").word;
  if (op == "quantize")
    return with_code_type(c.at("y").word, [&](auto code) { check_quantize<decltype(code)>(c, set); });
  if (op == "dequantize" && c.at("y").word == "f16") return check_dequantize<fb::e4m3fn, fb::f16>(c, set);
  if (op == "dequantize")
    return with_code_type(c.at("x").word, [&](auto code) { check_dequantize<decltype(code), float>(c, set); });
  if (op == "quantize_dynamic") return check_dynamic(c, set);
  if (op == "choose_qparams") return check_choice(c, set);
  if (op == "stochastic") return check_stochastic(c, set);
  ASSERT_EQ(op, "shard");
  check_shards(c);
}

TEST_P(vectors, recorded_results_match) {
  for (const std::string name : {"executorch", "pytorch", "onnxruntime", "stream", "dtensor"}) {
    const std::vector<recorded_case> cases = read_cases(FEWBITS_VECTORS_DIR "/" + name + ".txt");
    ASSERT_FALSE(cases.empty()) << name;
    for (const recorded_case& c : cases) check(c, target());
  }
}

TEST_P(vectors, onnx_conformance_cases_match) {
  const std::vector<recorded_case> cases = read_cases(FEWBITS_EXTERNAL_VECTORS_DIR "/onnx.txt");
  if (cases.empty()) GTEST_SKIP() << "onnx.txt is absent: tests/run writes it";
  EXPECT_GE(cases.size(), 31U);
  for (const recorded_case& c : cases) check(c, target());
}

}  // namespace
}  // namespace vectors_test
