// The qparam cache of a scheme with a code book. Kernels find the book where other schemes have their zero points.
#pragma once

#include "../kernels/search/arguments.hpp"
#include "qparam_cache.hpp"

namespace fewbits::detail {
namespace {

struct book_source : array_source {
  book_words book;

  status take_book(const scheme_arguments& given, const element_type& code, bool quantizes) {
    FEWBITS_TRY(check_book(given, code));
    book = words_of(given.book, given.book_size);
    rule.lowest_zero = rule.highest_zero = 0;  // so the cache keeps no zero points
    rule.allows_zero = quantizes;
    return {};
  }
};

template <i64 Capacity>
class book_cache : public array_cache<Capacity> {
 public:
  FEWBITS_INLINE explicit book_cache(const book_source& source) : array_cache<Capacity>(source), book_(source.book) {}

  FEWBITS_INLINE span_qparams at(span& part) {
    span_qparams found = qparam_cache::at(part);
    found.zeros = book_.words;
    return found;
  }

 private:
  const book_words& book_;
};

}  // namespace
}  // namespace fewbits::detail
