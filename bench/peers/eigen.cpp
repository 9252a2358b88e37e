// Eigen's casts, through its arrays and its tensors: each is vectorised for different types.
#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/Tensor>

#include "peers/loops.hpp"

namespace bench {
namespace {

struct arrays {
  template <class In, class Out>
  static void cast(const In* in, Out* out, std::int64_t count) {
    using Eigen::Dynamic;
    Eigen::Map<Eigen::Array<Out, Dynamic, 1>>(out, count) =
        Eigen::Map<const Eigen::Array<In, Dynamic, 1>>(in, count).template cast<Out>();
  }
};

struct tensors {
  template <class In, class Out>
  static void cast(const In* in, Out* out, std::int64_t count) {
    Eigen::TensorMap<Eigen::Tensor<Out, 1>>(out, count) =
        Eigen::TensorMap<const Eigen::Tensor<In, 1>>(in, count).template cast<Out>();
  }
};

template <class Module, class In, class Out>
call cast(const workload& w) {
  return over_buffers<In, Out>(w, Module::template cast<In, Out>);
}

template <class Module>
call prepare(const workload& w) {
  if (!is_flat(w)) return {};
  if (is(w, "convert", "f32", "bf16")) return cast<Module, float, Eigen::bfloat16>(w);
  if (is(w, "convert", "bf16", "f32")) return cast<Module, Eigen::bfloat16, float>(w);
  if (is(w, "convert", "f32", "f16")) return cast<Module, float, Eigen::half>(w);
  if (is(w, "convert", "f16", "f32")) return cast<Module, Eigen::half, float>(w);
  if (is(w, "convert", "f64", "f32")) return cast<Module, double, float>(w);
  return {};
}

const peer_list peers{{"Eigen", prepare<arrays>}, {"Eigen Tensor", prepare<tensors>}};

}  // namespace
}  // namespace bench
