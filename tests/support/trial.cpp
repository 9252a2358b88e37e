#include "trial.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <fewbits/detail/platform/thresholds.hpp>
#include <fewbits/initializers.hpp>
#include <fewbits/reference/numbers.hpp>
#include <numeric>
#include <thread>
#include <utility>

#include "guarded.hpp"

namespace {

constexpr std::size_t arena_bytes = std::size_t{128} << 20;
constexpr std::size_t margin = 128;

/// Mapped once, because thousands of trials would otherwise spend their time in system calls.
const guarded_memory& arena(std::size_t index) {
  static std::deque<guarded_memory> arenas;
  while (arenas.size() <= index) arenas.emplace_back(arena_bytes);
  return arenas[index];
}

std::string text_of(const fb::dims& list) {
  std::string text;
  for (const std::int64_t value : list) text += (text.empty() ? "" : ",") + std::to_string(value);
  return "{" + text + "}";
}

/// Hands out the tasks last first, so that an operation that relies on their order fails.
void run_on_threads(int thread_count, std::size_t count, fb::task task) {
  std::atomic<std::size_t> taken{0};
  const auto drain = [&] {
    for (std::size_t i = taken++; i < count; i = taken++) task(count - 1 - i);
  };
  if (thread_count == 0) return drain();
  std::vector<std::thread> workers(static_cast<std::size_t>(thread_count));
  for (std::thread& worker : workers) worker = std::thread(drain);
  for (std::thread& worker : workers) worker.join();
}

/// Changes the library's thresholds for its lifetime.
class changed_thresholds {
 public:
  /// With `is_lowered`, a few hundred elements take the code that is meant for the largest tensors.
  changed_thresholds(bool is_lowered, bool has_threads) {
    fb::detail::size_thresholds& thresholds = fb::detail::thresholds;
    if (is_lowered) {
      thresholds.cache_bytes = 1200;
      thresholds.two_stream_span = thresholds.two_stream_group = 600;
      thresholds.threaded_call = 256;
      thresholds.two_stream_skew = 20;
      thresholds.two_stream_turn = 256;
      thresholds.aligned_pass = 192;
      thresholds.task_length = thresholds.batch_length = thresholds.ars_table_span = 64;
    }
    if (!has_threads) thresholds.threaded_call = INT64_MAX;
  }

  ~changed_thresholds() { fb::detail::thresholds = {}; }
};

bool is_data_fault(fb::errc code) {
  return code == fb::errc::out_of_range || code == fb::errc::non_finite || code == fb::errc::scale_overflow;
}

}  // namespace

trial::trial(fb::isa target, std::int64_t seed, bool has_strides)
    : target_(target), seed_(seed), state_(static_cast<std::uint64_t>(seed) << 32), has_strides_(has_strides) {}

// SplitMix64, which is the same everywhere and quick without optimisation.
std::uint64_t trial::random() {
  std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

fb::dims trial::shape(std::int64_t min_rank, std::int64_t max_elements) {
  const std::int64_t rank = std::max(min_rank, pick<std::int64_t>({0, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4, 4, 8}));
  std::vector<std::int64_t> lengths;
  for (std::int64_t room = max_elements; static_cast<std::int64_t>(lengths.size()) < rank;) {
    const auto length =
        pick<std::int64_t>({1, 2, 3, 4, 5, 7, 9, 16, 17, 32, 33, 49, 64, 70, 128, 131, 256, 300, 600, 1100, 2112});
    if (length > room) continue;
    lengths.push_back(one_in(100) ? 0 : length);
    room /= length;
  }
  std::rotate(lengths.begin(), lengths.begin() + below(rank + 1), lengths.end());
  return lengths;
}

fb::stochastic trial::pick_stochastic() {
  // The last two offsets make the counter carry into its high word, and the index wrap.
  const auto offset =
      pick<std::uint64_t>({0, 0, random() % 64, random(), (std::uint64_t{8} << 32) - 70, UINT64_MAX - 90});
  return {random(), random(), offset};
}

fb::within trial::box(const fb::dims& local) {
  fb::dims global = local;
  fb::dims offsets = local;
  for (std::size_t d = 0; d < local.size(); ++d) {
    offsets[d] = one_in(3) ? 0 : below(20);
    global[d] += offsets[d] + (one_in(2) ? 0 : below(20));
  }
  return {global, offsets};
}

void trial::use_threads(int count) { thread_count_ = count; }

unsigned char* trial::reserve(std::size_t size, std::size_t alignment, bool is_input) {
  const guarded_memory& memory = arena(regions_.size());
  const std::int64_t where = below(3);
  const std::size_t before = where == 0 ? 0 : where == 1 ? margin : random() % margin / alignment * alignment;
  const std::size_t whole = before + size + (where == 1 ? 0 : margin);
  unsigned char* const start = where == 1 ? memory.end() - whole : memory.begin();
  for (std::size_t i = 0; i < whole; i += 8) {
    const std::uint64_t noise = random();
    std::memcpy(start + i, &noise, std::min<std::size_t>(8, whole - i));
  }
  regions_.push_back({start, whole, is_input});
  return start + before;
}

std::int64_t trial::choose_strides(placed& where, bool may_repeat) {
  std::vector<std::size_t> order(where.shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (std::int64_t swaps = order.size() < 2 ? 0 : below(3); swaps > 0; --swaps) {
    std::swap(order[random() % 2], order[random() % order.size()]);
  }
  std::int64_t extent = 1;
  std::int64_t stride = one_in(8) ? 2 : 1;
  where.first = one_in(3) ? below(4) : 0;
  const std::int64_t skipped = where.first;
  for (const std::size_t d : order) {
    const std::int64_t last = std::max<std::int64_t>(where.shape[d] - 1, 0);
    where.strides[d] = may_repeat && one_in(20) ? 0 : one_in(12) ? -stride : stride;
    if (where.strides[d] < 0) where.first += stride * last;
    extent += std::abs(where.strides[d]) * last;
    stride = stride * (last + 1) + (one_in(4) ? below(5) : 0);
  }
  return skipped + extent;
}

double trial::ordinary_value() {
  // A short mantissa is a tie in some format, or a half after scaling by a power of two.
  const int digits = one_in(2) ? 53 : 1 + static_cast<int>(below(25));
  const double fraction = std::ldexp(static_cast<double>(random() >> (64 - digits)), -digits);
  const double perturbation = pick<double>({0, 0, 0, 0x1p-23, -0x1p-23, 0x1p-50, -0x1p-50});
  return std::ldexp(fraction * (1 + perturbation), static_cast<int>(below(5)) - 2) *
         (sign_ != 0 ? sign_ : pick({1, -1}));
}

std::uint64_t trial::pattern(const type& element, content filling, double size) {
  switch (filling.what) {
    case content::bits: return random();
    case content::between:
      return static_cast<std::uint64_t>(filling.lowest + below(filling.highest - filling.lowest + 1));
    case content::ranges: {
      const auto a = static_cast<float>(ordinary_value());
      const auto b = static_cast<float>(ordinary_value());
      return bits_of(fb::range{std::min(a, b), std::max(a, b)});
    }
    case content::scales:
      return element.from_double(
          std::ldexp(one_in(2) ? 1 : 1 + std::abs(ordinary_value()), -static_cast<int>(below(7))) *
          (one_in(16) ? -1 : 1));
    case content::extreme: return element.from_double(one_in(30) ? size : ordinary_value() / 4.001 * size);
    case content::specials:
      if (one_in(150)) return random();
      if (one_in(100)) {
        const double special =
            pick<double>({0, HUGE_VAL, NAN, element.largest, element.smallest, 3e9, 65520, 465, 0x1.ffffffp127});
        return element.from_double(one_in(2) ? special : -special);
      }
      return element.from_double(ordinary_value() * size);
    default: return element.from_double(ordinary_value());
  }
}

trial::placed trial::place(const fb::dims& lengths, const type& element, content filling, bool is_input,
                           bool may_stride) {
  if (has_gpu_layouts_ && !is_input && element.bits < 8) may_stride = false;
  placed where{nullptr, lengths, lengths, 0, may_stride && !one_in(3)};
  const std::int64_t count =
      where.is_slice ? choose_strides(where, is_input) : static_cast<std::int64_t>(lengths.product());
  const auto alignment = static_cast<std::size_t>(one_in(4) && !has_gpu_layouts_ ? 1 : std::max(element.bits / 8, 1));
  unsigned char* const data = reserve(static_cast<std::size_t>(count * element.bits + 7) / 8, alignment, is_input);
  const double largest = std::min(element.largest, fb::limits<float>::max);
  const double size = filling.what == content::extreme
                          ? pick<double>({largest, largest / 2, 3e4, 1, 1e-3, 1e-6, 1e-36, 1e-42, 0})
                          : pick<double>({1, 1, 1, 100, 2e4, 0x1p-7, 0x1p-15, 0x1p-126});
  // Independent signs would never give a group that lies on one side of zero.
  const auto stretch = pick<std::int64_t>({0, 0, 0, 0, 100, INT64_MAX});
  for (std::int64_t i = 0; i < count && filling.what != content::bits; ++i) {
    if (i == 0 || (stretch != 0 && i % stretch == 0)) sign_ = stretch == 0 ? 0 : pick({1, -1});
    fb::detail::spec::store_bits(data, i, element.bits, pattern(element, filling, size));
  }
  where.data = data;
  description_ +=
      "\n  " + std::to_string(element.bits) + " bits " + text_of(lengths) +
      (where.is_slice ? " strides " + text_of(where.strides) + " first " + std::to_string(where.first) : "") +
      " at byte " + std::to_string(data - regions_.back().start);
  return where;
}

std::vector<std::string> trial::snapshot() const {
  std::vector<std::string> copies;
  copies.reserve(regions_.size());
  for (const region& memory : regions_) copies.emplace_back(reinterpret_cast<const char*>(memory.start), memory.size);
  return copies;
}

testing::AssertionResult trial::agrees(const std::function<fb::status()>& reference,
                                       const std::function<fb::status(fb::isa, const threads&)>& kernels) {
  const auto failure = [&] { return testing::AssertionFailure() << "seed " << seed_ << description_ << "\n"; };
  const std::vector<std::string> before = snapshot();
  outcome = reference();
  if (!outcome.ok() && !is_data_fault(outcome.code)) return failure() << "bad arguments: " << fb::message(outcome);
  const std::vector<std::string> wanted = outcome.ok() ? snapshot() : before;
  for (std::size_t k = 0; k < regions_.size(); ++k) std::memcpy(regions_[k].start, before[k].data(), regions_[k].size);
  // One trial in three has low thresholds. Half of those have tasks, on this thread unless the test asked for more.
  const changed_thresholds changed(seed_ % 3 == 0, thread_count_ != 0 || seed_ % 6 == 0);
  const threads pool([&](std::size_t count, fb::task task) { run_on_threads(thread_count_, count, task); });
  const testing::AssertionResult same = gives(kernels(target_, pool), outcome.code, outcome.index);
  if (!same) return failure() << same.message();
  const std::vector<std::string> found = snapshot();
  for (std::size_t k = 0; k < regions_.size(); ++k) {
    if (found[k] == wanted[k] || (!outcome.ok() && !regions_[k].is_input)) continue;
    const auto [mine, theirs] = std::mismatch(found[k].begin(), found[k].end(), wanted[k].begin());
    return failure() << "tensor " << k << " has " << (*mine & 0xFF) << " at byte " << mine - found[k].begin()
                     << ", wanted " << (*theirs & 0xFF);
  }
  return testing::AssertionSuccess();
}

void for_lengths_and_shapes(fb::isa target, int shapes, const std::function<void(trial&, const fb::dims&)>& body) {
  // Seeds follow from the test's name and its calls so far, whichever other tests run.
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string name = std::string(test.test_suite_name()) + test.name();
  static std::string seeded_test;
  static std::int64_t seed = 0;
  // The name ends with the target, which is left out so that every target gets the same inputs.
  if (std::exchange(seeded_test, name) != name)
    seed = static_cast<std::int64_t>(fb::stream_of(name.substr(0, name.rfind('/'))) >> 34);
  const testing::TestResult& result = *test.result();
  const int earlier_failures = result.total_part_count();
  for (std::int64_t i = 0; i <= longest_tail + shapes && result.total_part_count() == earlier_failures; ++i) {
    trial t(target, ++seed, i > longest_tail);
    body(t, i > longest_tail ? t.shape(1) : fb::dims(i));
  }
}
