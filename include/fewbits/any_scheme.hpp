// Groupings and schemes whose form and types are known only at run time.
#pragma once

#include "any_view.hpp"
#include "detail/describe/groups.hpp"
#include "weight_options.hpp"

namespace fewbits {

/// Any of `by_tensor`, `by_channel`, `by_token`, `by_block` and `by_tile`.
class any_grouping {
 public:
  template <class Grouping, class = decltype(detail::describe_grouping(std::declval<Grouping>()))>
  FEWBITS_MEMBER constexpr any_grouping(Grouping by) : by_(detail::describe_grouping(by)) {}

 private:
  friend struct detail::any_access;

  detail::grouping by_;
};

namespace detail {

struct any_scheme_parts {
  any_grouping by;
  any_view scales;
  any_view zero_points;
  mapping maps = mapping::whole_zero;
  book_levels book{};
  scheme_family family = scheme_family::affine;
  int rule = 0;
  float tensor_scale = 1;
  bool is_single = false;
  per_tensor single{};
};

}  // namespace detail

/// A scheme over `any_view`s. The operation that receives it checks their types, and choosing writes to them.
class any_scheme {
 public:
  /// Scales, and integer zero points unless that view is a default one.
  FEWBITS_MEMBER any_scheme(any_grouping by, const any_view& scales, const any_view& zero_points = {})
      : parts_{by, scales, zero_points} {}

  /// With `float_zero_points` or `offsets` of an `any_view`.
  template <detail::mapping Mapping>
  FEWBITS_MEMBER any_scheme(any_grouping by, const any_view& scales, const detail::mapped<Mapping, any_view>& floats)
      : parts_{by, scales, floats.held, Mapping} {}

  /// With a `code_book` or `nf4`, which it copies.
  FEWBITS_MEMBER any_scheme(any_grouping by, const any_view& scales,
                            const detail::mapped<detail::mapping::book, detail::book_levels>& book)
      : parts_{by, scales, {}, detail::mapping::book, book.held} {}

  /// A copy, which cannot be chosen: for that, give `by_tensor` two views.
  FEWBITS_MEMBER any_scheme(const per_tensor& single) : parts_{by_tensor{}, {}, {}} {
    parts_.is_single = true;
    parts_.single = single;
  }

 private:
  friend struct detail::any_access;

  detail::any_scheme_parts parts_;
};

struct detail::any_access {
  FEWBITS_MEMBER static const view<const void>& layout(const any_view& source) { return source.layout_; }
  FEWBITS_MEMBER static grouping by(any_grouping given) { return given.by_; }
  FEWBITS_MEMBER static const any_scheme_parts& parts(const any_scheme& scheme) { return scheme.parts_; }

  FEWBITS_MEMBER static any_scheme in_family(any_scheme scheme, scheme_family family, int rule, float tensor_scale) {
    scheme.parts_.family = family;
    scheme.parts_.rule = rule;
    scheme.parts_.tensor_scale = tensor_scale;
    return scheme;
  }
};

// These take their view by value, so that they are preferred to the templates for typed tensors.

/// `float_zero_points`, for an `any_scheme`.
static inline detail::mapped<detail::mapping::float_zero, any_view> float_zero_points(any_view zero_points) {
  return {zero_points};
}

/// `offsets`, for an `any_scheme`.
static inline detail::mapped<detail::mapping::offset, any_view> offsets(any_view values) { return {values}; }

/// `mx` as an `any_scheme`.
static inline any_scheme mx(any_view scales, std::int64_t axis = -1, mx_rule rule = mx_rule::floor) {
  return detail::any_access::in_family({by_block{axis, 32}, scales}, detail::scheme_family::mx, static_cast<int>(rule),
                                       1);
}

/// `nvfp4` as an `any_scheme`.
static inline any_scheme nvfp4(any_view scales, std::int64_t axis = -1, float tensor_scale = 1,
                               nvfp4_rule rule = nvfp4_rule::torchao) {
  return detail::any_access::in_family({by_block{axis, 16}, scales}, detail::scheme_family::nvfp4,
                                       static_cast<int>(rule), tensor_scale);
}

}  // namespace fewbits
