// Every pair of float types. The quick suite has each type as a source and as a target, but not every pair.
#include "unit/conversions.hpp"

namespace {

SUITE_ON_EACH_TARGET(pairs);

TEST_P(pairs, all_agree) {
  narrow_floats::for_each([](auto in) {
    compare_checked<decltype(in), double>(target());
    compare_stochastic<double, decltype(in)>(target());
    narrow_floats::for_each([](auto out) { compare_checked<decltype(in), decltype(out)>(target()); });
  });
}

}  // namespace
