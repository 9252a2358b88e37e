// A scalar loop over Random123's Philox4x32-10, on our counters, so that it draws our stream.
#include <Random123/philox.h>

#include "peers/random_loops.hpp"

namespace bench {
namespace {

call prepare(const workload& w) {
  return random_loop(w, [](std::int64_t block) {
    const r123::Philox4x32::ctr_type counter{
        {static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32), 0, 0}};
    return r123::Philox4x32()(counter, {{constants::seed, 0}});
  });
}

const peer_list peers{{"Random123 loop", prepare}};

}  // namespace
}  // namespace bench
