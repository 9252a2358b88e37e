// What the checks know of each dtype, and which ones this build of runtime.hpp has.
#pragma once

#include "../../../any_view.hpp"
#include "../../describe/rules.hpp"
#include "../../element/element_type.hpp"

namespace fewbits::detail {
namespace {

namespace listed {
#ifdef FEWBITS_RUNTIME_TYPES
#define FEWBITS_ROW(label, type, extra) [[maybe_unused]] constexpr u64 label = u64{1} << static_cast<int>(dtype::label);
FEWBITS_DTYPES(FEWBITS_ROW, ~)
#undef FEWBITS_ROW

template <class... Bits>
constexpr u64 either(Bits... bits) {
  return (bits | ...);
}

constexpr u64 types = either(range, FEWBITS_RUNTIME_TYPES);
#else
constexpr u64 types = ~u64{1};
#endif
}  // namespace listed

constexpr bool is_compiled(dtype type) {
  return static_cast<u64>(type) < dtype_count && (listed::types >> static_cast<int>(type) & 1) != 0;
}

#ifdef FEWBITS_RUNTIME_NO_WEIGHTS
constexpr bool has_weights = false;
#else
constexpr bool has_weights = true;
#endif

struct type_row : type_kind {
  const element_type* element;  // null for blocks
  bool is_value;
  bool is_scale;
  bool is_code;
};

template <class T>
constexpr type_row make_type_row() {
  if constexpr (sizeof(T) > 8) {
    return {kind_of<T>, nullptr, false, false, false};
  } else {
    return {kind_of<T>, &type_of<T>, is_value_type<T>, is_scale_type<T>, is_code_type<T>};
  }
}

#define FEWBITS_ROW(label, type, extra) make_type_row<type>(),
constexpr type_row type_rows[dtype_count] = {{}, FEWBITS_DTYPES(FEWBITS_ROW, ~)};
#undef FEWBITS_ROW

constexpr const type_row& row_for(dtype type) {
  return type_rows[static_cast<u64>(type) < dtype_count ? static_cast<u64>(type) : 0];
}

}  // namespace
}  // namespace fewbits::detail
