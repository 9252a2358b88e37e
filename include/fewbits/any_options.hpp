// Options that are chosen at run time.
#pragma once

#include "detail/describe/importance.hpp"
#include "weight_options.hpp"

namespace fewbits {
namespace detail {

/// Everything that follows the tensors of a call of runtime.hpp.
struct erased_options : options {
  tensor weights;  // of 0 bits without `importance`
};

template <class Option>
FEWBITS_MEMBER void add_option(erased_options& opts, const Option& item) {
  static_assert(option_bit<Option> != option::unknown, "fewbits: one of the last arguments is not an option");
  opts.given |= option_bit<Option>;
  take(static_cast<options&>(opts), item);
  find_importance(opts.weights, item);
}

}  // namespace detail

/// Options for the operations of runtime.hpp, added one by one. A call takes one `any_options` among its other options,
/// which override it.
class any_options {
 public:
  FEWBITS_MEMBER any_options() = default;

  /// Adds an option, or replaces it. `parallel`, `noise` and `importance` are viewed, and must outlive the calls.
  template <class Option>
  FEWBITS_MEMBER any_options& set(Option&& item) {
    using namespace detail;
    constexpr unsigned bit = option_bit<bare_t<Option>>;
    static_assert((bit & (option::threads | option::own_draws | option::weights)) == 0 || std::is_reference_v<Option>,
                  "fewbits: any_options only views parallel, noise and importance: give it a name");
    add_option(opts_, item);
    if constexpr (bit == option::random) random_ = item;
    if constexpr (bit == option::box) box_ = item;
    if constexpr (bit == option::codes) codes_ = item;
    if constexpr (bit == option::least_scale) least_scale_ = item;
    if constexpr (bit == option::step_number) step_number_ = item;
    if constexpr (bit == option::factor) factor_ = item;
    return *this;
  }

 private:
  /// The list, pointing at this object's copies.
  FEWBITS_MEMBER friend void start_from(detail::erased_options& opts, const any_options& kept) {
    opts = kept.opts_;
    if (opts.random != nullptr) opts.random = &kept.random_;
    if (opts.box != nullptr) opts.box = &kept.box_;
    if (opts.codes != nullptr) opts.codes = &kept.codes_;
    if (opts.least_scale != nullptr) opts.least_scale = &kept.least_scale_;
    if (opts.step_number != nullptr) opts.step_number = &kept.step_number_;
    if (opts.factor != nullptr) opts.factor = &kept.factor_;
  }

  detail::erased_options opts_{detail::gather_options(), {}};
  stochastic random_{0, 0, 0};
  within box_{dims(), dims()};
  qrange codes_{};
  min_scale least_scale_{};
  step step_number_{0};
  gradient_factor factor_{};
};

namespace detail {

template <class Other>
static FEWBITS_INLINE void start_from(erased_options& /*opts*/, const Other& /*item*/) {}

static FEWBITS_INLINE void add_option(erased_options& /*opts*/, const any_options& /*kept*/) {}

template <class... Options>
static FEWBITS_INLINE erased_options erase_options(const Options&... items) {
  static_assert(are_distinct<Options...>, "fewbits: an option is given twice");
  erased_options opts{gather_options(), {}};
  (start_from(opts, items), ...);
  (add_option(opts, items), ...);
  return opts;
}

}  // namespace detail
}  // namespace fewbits
