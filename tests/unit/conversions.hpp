// Comparisons of `convert` with its reference, for the quick suite and the thorough one.
#pragma once

#include <fewbits/convert.hpp>
#include <fewbits/reference/reference.hpp>

#include "support/trial.hpp"

template <class In>
content floats_for(trial& t) {
  return fb::limits<In>::bits <= 8 || t.one_in(4) ? content::bits : content::specials;
}

inline fb::overflow pick_overflow(trial& t) {
  return t.pick({fb::overflow::unchecked, fb::overflow::saturate, fb::overflow::error});
}
inline fb::non_finite pick_non_finite(trial& t) { return t.one_in(4) ? fb::non_finite::error : fb::non_finite::allow; }

template <class In, class Out>
void compare_nearest(fb::isa set) {
  SCOPED_TRACE(std::string(fb::type_name<In>()) + " to " + fb::type_name<Out>());
  for_lengths_and_shapes(set, 6, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, floats_for<In>(t));
    const auto out = t.output<Out>(shape);
    ASSERT_AGREES(t, convert, in, out);
  });
}

template <class In, class Out>
void compare_checked(fb::isa set) {
  SCOPED_TRACE(std::string(fb::type_name<In>()) + " to " + fb::type_name<Out>());
  for_lengths_and_shapes(set, 6, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, floats_for<In>(t));
    const auto out = t.output<Out>(shape);
    const fb::overflow on_overflow = pick_overflow(t);
    const fb::non_finite on_non_finite = pick_non_finite(t);
    ASSERT_AGREES(t, convert, in, out, on_overflow, on_non_finite);
  });
}

template <class In, class Out>
void compare_stochastic(fb::isa set) {
  SCOPED_TRACE(std::string(fb::type_name<In>()) + " to " + fb::type_name<Out>());
  for_lengths_and_shapes(set, 6, [](trial& t, const fb::dims& shape) {
    const auto in = t.input<In>(shape, floats_for<In>(t));
    const auto out = t.output<Out>(shape);
    const fb::stochastic rng = t.pick_stochastic();
    const fb::within box = t.box(shape);
    const fb::overflow on_overflow = pick_overflow(t);
    ASSERT_AGREES(t, convert, in, out, rng, box, on_overflow);
  });
}

template <class... Types>
struct type_list {
  template <class Action>
  static void for_each(Action action) {
    (action(Types{}), ...);
  }
};

using narrow_floats = type_list<fb::bf16, fb::f16, fb::e4m3fn, fb::e5m2, fb::e4m3fnuz, fb::e5m2fnuz, fb::e2m3fn,
                                fb::e3m2fn, fb::e2m1x2, fb::e8m0fnu>;

/// Every pattern of `T`, in order.
template <class T>
patterns all_patterns() {
  patterns all(std::size_t{1} << fb::limits<T>::bits);
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = i;
  return all;
}

/// Expects the kernel's bits to be the reference's for the given values.
template <class Out, class In, class... Options>
void expect_as_reference(const std::vector<In>& in, fb::isa set, Options... options) {
  auto wanted = packed<Out>(patterns(in.size() * 8 * sizeof(In) / fb::limits<In>::bits));
  auto found = wanted;
  ASSERT_OK(fb::reference::convert(in, wanted, options...));
  ASSERT_OK(fb::convert(in, found, options..., set));
  for (std::size_t i = 0; i < found.size(); ++i) {
    ASSERT_EQ(bits_of(found[i]), bits_of(wanted[i]))
        << fb::type_name<In>() << " to " << fb::type_name<Out>() << " at " << i;
  }
}
