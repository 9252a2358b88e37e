// How AVX-512 is detected on macOS, against a made-up system. It does not show that the code builds on a real one.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string_view>

#define __APPLE__ 1
#include <fewbits/detail/platform/cpu.hpp>

namespace {

struct system_case {
  const char* release;  // null if the query fails
  int has_avx512;
  bool is_usable;
};

system_case current;

}  // namespace

int sysctlbyname(const char* name, void* value, std::size_t* size, void* /*new_value*/, std::size_t /*new_size*/) {
  const auto answer = [&](const void* bytes, std::size_t count) {
    if (count > *size) return -1;
    std::memcpy(value, bytes, *size = count);
    return 0;
  };
  if (name == std::string_view("hw.optional.avx512f")) return answer(&current.has_avx512, sizeof(int));
  if (name != std::string_view("kern.osrelease") || current.release == nullptr) return -1;
  return answer(current.release, std::strlen(current.release) + 1);
}

int main() {
#if FEWBITS_X86_TARGETS
  constexpr system_case cases[] = {{"21.3.0", 1, true},  {"21.10.0", 1, true}, {"24.0.0", 1, true},
                                   {"21.2.0", 1, false}, {"20.6.0", 1, false}, {"24.0.0", 0, false},
                                   {nullptr, 1, false}};
  int failures = 0;
  for (const system_case& each : cases) {
    current = each;
    for (const std::uint32_t state : {0x07U, 0xE7U}) {  // before and after the thread's first use
      if (fewbits::detail::saves_avx512_state(state) == each.is_usable) continue;
      std::printf("case %d is wrong in state %x\n", static_cast<int>(&each - cases), state);
      ++failures;
    }
  }
  return failures;
#else
  return 77;
#endif
}
