#include <fewbits/ggml.hpp>

#include "arguments.hpp"

namespace shim {
namespace {

/// Calls `action(values, blocks)`. The blocks travel as contiguous bytes, and `size` is their type's number.
template <class... Blocks, class Action>
const char* with_blocks_of(const call& c, const tensor& values, const tensor& bytes, Action action) {
  return explain(with<float, fb::bf16, fb::f16>(values, [&](auto x) {
    fb::status outcome = fb::errc::unsupported_type;
    const auto count = static_cast<std::size_t>(bytes.shape[0]);
    ((Blocks::type_id == c.size
          ? outcome = action(x, fb::view(static_cast<Blocks*>(bytes.data), count / sizeof(Blocks)))
          : outcome),
     ...);
    return outcome;
  }));
}

template <class Action>
const char* with_blocks(const call& c, const tensor& values, const tensor& bytes, Action action) {
  using namespace fb::ggml;
  return with_blocks_of<q8_0, q4_0, q4_1, q5_0, q5_1, q2_k, q3_k, q4_k, q5_k, q6_k, iq4_nl, iq4_xs>(c, values, bytes,
                                                                                                    action);
}

}  // namespace

/// `scales` is the importance, if there is any.
extern "C" const char* shim_encode(const call& c) {
  return with_blocks(c, c.x, c.y, [&](auto x, auto blocks) {
    if (c.scales.type == nullptr) return fb::encode(x, blocks, isa_of(c));
    return with<float>(c.scales,
                       [&](auto weights) { return fb::encode(x, blocks, fb::importance(weights), isa_of(c)); });
  });
}

extern "C" const char* shim_decode(const call& c) {
  return with_blocks(c, c.y, c.x, [&](auto x, auto blocks) { return fb::decode(blocks, x, isa_of(c)); });
}

}  // namespace shim
