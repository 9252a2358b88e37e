// oneDNN 2's reorder, created beforehand. It takes a scale for each row or column, but only one zero point.
#include <dnnl.hpp>
#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "harness/registry.hpp"

namespace bench {
namespace {

using dnnl::memory;

dnnl::primitive_attr quantization(const workload& w, bool quantizing) {
  const float* given = w.scales != nullptr ? static_cast<const float*>(w.scales) : &w.scale;
  std::vector<float> scales(given, given + w.groups);
  if (quantizing) {
    for (float& scale : scales) scale = 1 / scale;
  }
  dnnl::primitive_attr attributes;
  attributes.set_output_scales(w.scales == nullptr ? 0 : w.spec->group_rows == 1 ? 1 : 2, scales);
  if (w.scales == nullptr) attributes.set_zero_points(quantizing ? DNNL_ARG_DST : DNNL_ARG_SRC, 0, {w.zero_point});
  return attributes;
}

call prepare(const workload& w) {
  static const std::map<std::string_view, memory::data_type> types{{"f32", memory::data_type::f32},
                                                                   {"bf16", memory::data_type::bf16},
                                                                   {"f16", memory::data_type::f16},
                                                                   {"i8", memory::data_type::s8},
                                                                   {"u8", memory::data_type::u8}};
  const case_spec& spec = *w.spec;
  const std::string_view operation = spec.operation;
  if (operation != "convert" && operation != "quantize" && operation != "dequantize") return {};
  if (types.count(spec.in_type) == 0 || types.count(spec.out_type) == 0) return {};
  if (spec.has_zero_points || spec.group_rows > 1 || spec.group_cols > 1) return {};

  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto layout = spec.is_transposed ? memory::format_tag::ba : memory::format_tag::ab;
  const memory in({{w.rows, w.cols}, types.at(spec.in_type), layout}, engine, const_cast<void*>(w.in));
  const memory out({{w.rows, w.cols}, types.at(spec.out_type), memory::format_tag::ab}, engine, w.out);
  const auto attributes = operation == "convert" ? dnnl::primitive_attr() : quantization(w, operation == "quantize");
  const dnnl::reorder::primitive_desc description(in, out, attributes, /*allow_empty=*/true);
  if (!description) return {};
  const std::unordered_map<int, memory> arguments{{DNNL_ARG_FROM, in}, {DNNL_ARG_TO, out}};
  return [reorder = dnnl::reorder(description), stream = dnnl::stream(engine), arguments] {
    reorder.execute(stream, arguments);
  };
}

const peer_list peers{{"oneDNN", prepare}};

}  // namespace
}  // namespace bench
