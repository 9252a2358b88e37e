// Compares runtime.hpp with the references. They too keep types as data, so a test can loop over every dtype.
#pragma once

#include <fewbits/detail/plan/any/checks.hpp>
#include <fewbits/reference/ggml.hpp>
#include <fewbits/reference/reference.hpp>
#include <fewbits/reference/weights.hpp>
#include <fewbits/runtime.hpp>

#include "support/groupings.hpp"

namespace {

using fb::dtype;
namespace spec = fb::detail::spec;

inline const fb::detail::type_row& row(dtype type) { return fb::detail::row_for(type); }

/// The dtypes whose rows suit.
template <class Predicate>
std::vector<dtype> types_where(Predicate suits) {
  std::vector<dtype> found;
  for (std::uint64_t number = 1; number < fb::detail::dtype_count; ++number) {
    if (suits(fb::detail::type_rows[number])) found.push_back(static_cast<dtype>(number));
  }
  return found;
}

const std::vector<dtype> floats = types_where([](const auto& type) { return type.is_float; });
const std::vector<dtype> values = types_where([](const auto& type) { return type.is_value; });
const std::vector<dtype> codes = types_where([](const auto& type) { return type.is_code; });
const std::vector<dtype> trained = {dtype::fp32, dtype::bf16, dtype::f16};

inline dtype one_of(trial& t, const std::vector<dtype>& types) {
  return types[static_cast<std::size_t>(t.below(static_cast<std::int64_t>(types.size())))];
}

inline fb::any_view placed(trial& t, dtype type, const fb::dims& shape, content filling, bool is_input) {
#define PLACE(label, T, extra) \
  if (type == dtype::label) return is_input ? t.input<T>(shape, filling) : t.output<T>(shape, filling);
  using namespace fb;
  FEWBITS_DTYPES(PLACE, ~)
#undef PLACE
  return {};
}

inline fb::any_view input(trial& t, dtype type, const fb::dims& shape, content filling) {
  return placed(t, type, shape, filling, true);
}

inline fb::any_view output(trial& t, dtype type, const fb::dims& shape, content filling = content::bits) {
  return placed(t, type, shape, filling, false);
}

/// Calls `body(t, shape)` for a tail, for rows that cross a staging buffer, and for `strided` random shapes.
inline void for_few_shapes(fb::isa set, int strided, const std::function<void(trial&, const fb::dims&)>& body) {
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  static std::string seeded_test;
  static std::int64_t seed = 0;
  if (std::exchange(seeded_test, name) != name)
    seed = static_cast<std::int64_t>(fb::stream_of(name.substr(0, name.rfind('/'))) >> 34);
  for (int i = -2; i < strided && !testing::Test::HasFailure(); ++i) {
    trial t(set, ++seed, i >= 0);
    body(t, i == -2 ? fb::dims(t.below(200)) : i == -1 ? fb::dims(3, 32 * (11 + t.below(3))) : t.shape(1, 1500));
  }
}

/// The same for each pair of types.
inline void for_pairs(fb::isa set, const std::vector<dtype>& firsts, const std::vector<dtype>& seconds,
                      const std::function<void(trial&, const fb::dims&, dtype, dtype)>& body) {
  for (const dtype first : firsts) {
    for (const dtype second : seconds) {
      SCOPED_TRACE(std::string(name(first)) + " and " + name(second));
      for_few_shapes(set, 1, [&](trial& t, const fb::dims& shape) { body(t, shape, first, second); });
    }
  }
}

inline auto any_importance(trial& t, std::int64_t columns) {
  std::vector<float> weights(static_cast<std::size_t>(columns));
  for (float& weight : weights) weight = static_cast<float>(t.below(100));
  return fb::importance(std::move(weights));
}

template <class... Options>
fb::any_options with(Options&&... items) {
  fb::any_options all;
  (all.set(std::forward<Options>(items)), ...);
  return all;
}

inline fb::any_options with_draws(trial& t, const fb::dims& shape, fb::any_options all = {}) {
  all.set(t.pick_stochastic()).set(t.pick({fb::generator::philox10, fb::generator::philox7, fb::generator::ars7}));
  return t.one_in(2) ? all.set(t.box(shape)) : all;
}

inline spec::array array(const fb::any_view& source) {
  return {fb::detail::describe_any(source), *row(source.type()).element};
}

inline const fb::detail::element_type& element(dtype type) { return *row(type).element; }

inline fb::detail::scheme_arguments arrays(dtype code, const fb::any_scheme& scheme) {
  fb::detail::typed_scheme typed{};
  EXPECT_TRUE(gives(fb::detail::check_coding(fb::detail::argument::codes, code, scheme, typed), fb::errc::ok));
  return typed.arrays;
}

}  // namespace

/// Asserts that `fb::runtime::name(..., options)` does what `reference` does, which finds the options in `list`.
#define ASSERT_SPECIFIED(t, options, reference, name, ...)                                                           \
  do {                                                                                                               \
    const fb::any_options chosen = options;                                                                          \
    [[maybe_unused]] const fb::detail::erased_options list = fb::detail::erase_options(chosen);                      \
    ASSERT_TRUE((t).agrees(                                                                                          \
        [&] { return reference; },                                                                                   \
        [&](fb::isa forced, const threads& pool) { return fb::runtime::name(__VA_ARGS__, chosen, forced, pool); })); \
  } while (false)
