// What Python passes to the shim. Operations take a `call`, and return null or the message of an error.
#pragma once

#include <cstdint>
#include <fewbits/any_view.hpp>
#include <fewbits/isa.hpp>

namespace shim {

namespace fb = fewbits;

/// Mirrors `Tensor` in c_interface.py.
struct tensor {
  const char* type;  // null when the tensor is absent
  void* data;
  std::int64_t rank;
  std::int64_t shape[fb::max_rank];
  std::int64_t strides[fb::max_rank];
};

enum class scheme_kind : std::int64_t { tensor, channel, token, block, tile };

/// Mirrors `Call` in c_interface.py. `x` is the input and `y` the output; each operation reads what it needs.
struct call {
  tensor x, y, scales, zero_points, mean, variance;
  const char* code_type;
  std::int64_t isa;
  scheme_kind kind;
  std::int64_t axis, size, rows, qmin, qmax, recipe;
  bool divide, saturate, ceil, decoupled, stochastic;
  std::uint64_t seed, stream, step;
  double min_scale, tensor_scale, lr, beta1, beta2, eps, decay;
};

fb::dtype parse_dtype(const char* name);
fb::any_view to_view(const tensor& source);
const char* explain(fb::status outcome);

inline fb::isa isa_of(const call& c) { return static_cast<fb::isa>(c.isa); }

/// Each type that is listed costs compile time, so the lists hold only what the tests use.
template <class... Types, class Action>
fb::status with(const tensor& source, Action action) {
  return fb::visit<Types...>(to_view(source), action);
}

}  // namespace shim
