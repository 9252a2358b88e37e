// Materialising deferred tensors.
#include "cases/arguments.hpp"

namespace bench {
namespace {

constexpr fb::normal normal{0.0f, 1.0f};
constexpr fb::uniform uniform{0.0f, 1.0f};
constexpr fb::truncated_normal truncated{0.0f, 1.0f, -2.0f, 2.0f};

template <class T, const auto& Initializer>
const char* whole(const workload& w) {
  return outcome(fb::materialize(fb::defer({w.count}, Initializer, constants::seed, 0), output<T>(w), isa_of(w)));
}

const char* sharded(const workload& w) {
  const auto weight = fb::defer({w.rows, 4 * w.cols + w.spec->shard_offset}, normal, constants::seed, 0);
  const fb::view<float> local(static_cast<float*>(w.out), {w.rows, w.cols});
  return outcome(fb::materialize(weight, local, within_wider(w), isa_of(w)));
}

const char* threaded(const workload& w) {
  const two_threads threads;
  const auto weight = fb::defer({w.count}, normal, constants::seed, 0);
  return outcome(fb::materialize(weight, output<float>(w), fb::parallel(threads), isa_of(w)));
}

case_spec filled(const char* distribution, const char* type = "f32") {
  return {distribution, "none", type, result::random};
}

const case_list cases{
    {"initialize/normal", whole<float, normal>, filled("normal")},
    {"initialize/normal_bf16", whole<fb::bf16, normal>, filled("normal", "bf16")},
    {"initialize/normal_shard_256", sharded, filled("variant").rows_of(256).shard(0).against("initialize/normal")},
    {"initialize/normal_two_threads", threaded, filled("variant").against("initialize/normal")},
    {"initialize/uniform", whole<float, uniform>, filled("uniform")},
    {"initialize/truncated_normal", whole<float, truncated>, filled("truncated_normal")},
};

}  // namespace
}  // namespace bench
