// Tells the driver which instruction sets the library can run here.
#include <cstring>
#include <fewbits/isa.hpp>
#include <initializer_list>

/// The fb::isa of that name, or -1 if there is none or the CPU lacks it.
extern "C" int bench_find_isa(const char* name) {
  using fewbits::isa;
  for (const isa each : {isa::scalar, isa::avx2, isa::avx512, isa::neon}) {
    if (std::strcmp(fewbits::name(each), name) == 0 && fewbits::supported(each)) return static_cast<int>(each);
  }
  return -1;
}

/// The name of the one that calls use by default.
extern "C" const char* bench_default_isa() { return fewbits::name(fewbits::active_isa()); }
