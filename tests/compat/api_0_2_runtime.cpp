// A program written against runtime.hpp and the options of adam_step that version 0.2 adds. It is frozen: if it stops
// compiling or passing, mend the library.
#include <cmath>
#include <fewbits/runtime.hpp>
#include <fewbits/update.hpp>
#include <string>
#include <vector>

namespace fb = fewbits;
namespace rt = fewbits::runtime;
using fb::dtype;

static_assert(static_cast<int>(dtype::range) == 25 && static_cast<int>(dtype::iq4_xs) == 37);
static_assert(static_cast<int>(fb::errc::unusable_option) == 51 && static_cast<int>(fb::errc::missing_option) == 52);
static_assert(fb::dtype_of<fb::ggml::q4_k> == dtype::q4_k && fb::has_position(fb::errc::non_finite));

namespace {

bool trains() {
  std::vector<float> g{1024, NAN}, p{1, 1}, v{0, 0};
  std::vector<fb::bf16> m(2);
  const auto step = [&] {
    return fb::adam_step(g, p, m, v, fb::adam{0.5}, fb::step{1}, fb::gradient_factor{1.0 / 1024},
                         fb::non_finite::error);
  };
  const bool is_refused = step().index == 1 && p[0] == 1;
  g[1] = 0;
  return is_refused && step().ok() && std::fabs(p[0] - 0.5F) < 1e-3F && std::fabs(v[0] - 1e-3F) < 1e-6F;
}

bool runs_every_operation() {
  std::vector<std::vector<double>> memory;
  const auto of = [&](dtype type, const fb::dims& shape = {2, 32}) {
    return fb::any_view(type, memory.emplace_back(64).data(), shape);
  };
  const fb::any_view x = of(dtype::fp32), y = of(dtype::bf16), codes = of(dtype::uint4), scales = of(dtype::f16, 2);
  const fb::any_view ranges = of(dtype::range, 2), blocks = of(dtype::q8_0, 2), tiles = of(dtype::e8m0fnu, 512);
  const fb::any_view powers = of(dtype::e8m0fnu, {2, 1}), lows = of(dtype::f16, 2), fp4 = of(dtype::e2m1);
  const fb::any_grouping by = fb::by_token{};
  const fb::any_scheme scheme{fb::by_block{1, 32}, scales, of(dtype::uint8, 2)};
  fb::any_options options;
  options.set(fb::stochastic{1}).set(fb::generator::ars7);
  fb::error_report report;
  float tensor_scale = 0;
  const fb::status outcomes[] = {
      rt::materialize(fb::defer({2, 32}, fb::normal{}, 1), x),
      rt::materialize(fb::defer({2, 32}, fb::from_index([](std::uint64_t i) { return i % 4; })), x),
      rt::convert(x, y, options, fb::isa::scalar),
      rt::widen(x, of(dtype::fp64)),
      rt::narrow(of(dtype::int64), of(dtype::int32)),
      rt::draws(of(dtype::uint16), options),
      rt::measure_ranges(x, ranges, by),
      rt::merge_ranges(of(dtype::range, 2), ranges),
      rt::choose_qparams(dtype::uint4, ranges, scheme),
      rt::quantize(x, codes, scheme, fb::arithmetic::divide),
      rt::dequantize(codes, y, scheme),
      rt::fake_quantize(dtype::uint4, x, y, scheme),
      rt::requantize(codes, of(dtype::int8), scheme, fb::per_tensor(0.5)),
      rt::measure_error(dtype::uint4, x, report, scheme),
      rt::repack(codes, codes, fb::packing::low_first, fb::packing::high_first),
      rt::quantize_dynamic(x, codes, {by, scales, fb::offsets(lows)}, fb::search_scales),
      rt::quantize_dynamic(x, codes, {by, scales, fb::float_zero_points(lows)}),
      rt::quantize_dynamic(x, codes, {by, scales, fb::nf4}),
      rt::quantize_dynamic(x, fp4, fb::mx(powers)),
      rt::nvfp4_tensor_scale(x, tensor_scale),
      rt::quantize_dynamic(x, fp4, fb::nvfp4(of(dtype::e4m3fn, 4), -1, tensor_scale)),
      rt::swizzle_scales(powers, tiles),
      rt::unswizzle_scales(tiles, powers),
      rt::add_scaled(x, y, 0.5),
      rt::adam_step(x, y, of(dtype::bf16), of(dtype::fp32), fb::adamw{}, fb::step{1}, options),
      rt::encode(x, blocks),
      rt::decode(blocks, y),
      rt::measure_error(x, y, report)};
  for (const fb::status outcome : outcomes) {
    if (!outcome.ok()) return false;
  }
  return report.count == 64 && report.max_error < 0.02 &&
         fb::message(rt::convert(codes, y)) == std::string("the input cannot be uint4 here");
}

}  // namespace

int main() { return trains() && runs_every_operation() ? 0 : 1; }
