// The calls of a decode step. They are so short that what a call costs before its first element decides their time.
#include "cases/arguments.hpp"

namespace bench {
namespace {

constexpr std::int64_t heads = 8, head_size = 128, cached_positions = 1024;

constexpr auto to_int8 = quantize_dynamic<float, int8_t, tokens>;

// One position of a cache of [heads, cached_positions, head_size] codes, whose scales are [cached_positions, heads].
const char* append(const workload& w) {
  const fb::view<int8_t> position(static_cast<int8_t*>(w.out), {w.rows, w.cols}, {w.out_stride, 1});
  return outcome(fb::quantize_dynamic(matrix_input<float>(w), position, tokens(w), isa_of(w)));
}

case_spec tokens_of(std::int64_t length, std::int64_t count = 1) {
  return case_spec("dynamic", "f32", "i8").per_row().rows_of(length).only_rows(count);
}

const case_list cases{
    {"decode/token_128", to_int8, tokens_of(128)},
    {"decode/token_768", to_int8, tokens_of(768)},
    {"decode/token_4096", to_int8, tokens_of(4096)},
    {"decode/8_tokens_128", to_int8, tokens_of(128, 8)},
    {"decode/kv_append", append, tokens_of(head_size, heads).output_rows_apart(cached_positions* head_size)},
};

}  // namespace
}  // namespace bench
