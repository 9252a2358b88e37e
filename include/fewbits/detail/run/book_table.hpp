// The table of a scheme with a code book. Kernels find the book where other schemes have their zeros.
#pragma once

#include "../kernels/survey/arguments.hpp"
#include "table.hpp"

namespace fewbits::detail {
namespace {

struct book_source : array_source {
  book_words book;

  status take_book(const scheme_arguments& given, const element_type& code, bool quantizes) {
    FEWBITS_TRY(check_book(given, code));
    book = words_of(given.book, given.book_size);
    rule.lowest_zero = rule.highest_zero = 0;  // so the table keeps no zeros
    rule.allows_zero = quantizes;
    return {};
  }
};

template <i64 Window>
class book_table : public array_table<Window> {
 public:
  FEWBITS_INLINE explicit book_table(const book_source& source) : array_table<Window>(source), book_(source.book) {}

  FEWBITS_INLINE entries at(run& part) {
    entries found = windowed_table::at(part);
    found.zeros = book_.words;
    return found;
  }

 private:
  const book_words& book_;
};

}  // namespace
}  // namespace fewbits::detail
