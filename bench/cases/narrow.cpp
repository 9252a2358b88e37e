// Between 64 and 32 bits.
#include "cases/arguments.hpp"

namespace bench {
namespace {

using fb::overflow;
using std::int32_t;
using std::int64_t;

template <class From, class To, overflow Overflow>
const char* narrow(const workload& w) {
  return outcome(fb::narrow(input<From>(w), output<To>(w), Overflow, isa_of(w)));
}

template <class From, class To>
const char* widen(const workload& w) {
  return outcome(fb::widen(input<From>(w), output<To>(w), isa_of(w)));
}

const case_list cases{
    {"narrow/f64_unchecked", narrow<double, float, overflow::unchecked>, case_spec("convert", "f64", "f32")},
    {"narrow/f64_checked", narrow<double, float, overflow::error>, case_spec("checked", "f64", "f32")},
    {"narrow/i64_unchecked", narrow<int64_t, int32_t, overflow::unchecked>, case_spec("convert", "i64", "i32")},
    {"narrow/i64_checked", narrow<int64_t, int32_t, overflow::error>, case_spec("checked", "i64", "i32")},
    {"narrow/i64_saturate", narrow<int64_t, int32_t, overflow::saturate>, case_spec("saturate", "i64", "i32")},
    {"widen/f32", widen<float, double>, case_spec("convert", "f32", "f64")},
    {"widen/i32", widen<int32_t, int64_t>, case_spec("convert", "i32", "i64")},
};

}  // namespace
}  // namespace bench
