# shellcheck shell=bash
# The builds: a set that covers each compiler, standard, flag and target, rather than their product.
# shellcheck source=tests/portability/steps.sh
source "$(dirname "${BASH_SOURCE[0]}")/steps.sh"

# shellcheck disable=SC2034  # ./run reads both.
{
  quick_builds=(gcc_fast_math clang_fast_math aarch64_fast_math gcc_mixed clang_mixed headers portable no_evex512
    clang_cl intrinsics_gcc wasm32)
  slow_builds=(gcc_lto gcc_native newest_gcc newest_gcc_mixed clang19_lto clang19_fast_math avx512_clang
    aarch64_clang i686 i686_sse arm32 riscv64 mingw mingw_debug windows_headers cuda clang_cl_optimised clang_cl_arm64
    intrinsics_clang_cl intrinsics_avx512)
  # On a CPU with AVX-512, the native builds run those kernels.
  if grep -qsw avx512bw /proc/cpuinfo; then slow_builds+=(avx512_gcc); else quick_builds+=(avx512_gcc); fi
}

any='scalar.*'
bare=(-fno-exceptions -fno-rtti)
mingw=x86_64-w64-mingw32-g++-posix

native() {
  make_checksum "$@"
  run_checksum "$any"
}

# A file built for AVX-512 is linked first and never called. At -O0 nothing is inlined, so if the other file shared
# any function with it, an older CPU would meet an illegal instruction.
mixed() {
  needs_x86_host
  needs qemu-x86_64:qemu-user
  compile operations avx512.o "$@" -O0 -march=skylake-avx512 -Drun_operations=never_called
  no_weak_functions avx512.o
  linked_first=avx512.o make_checksum "$@" -O0
  run_checksum "$any"
  run_checksum scalar qemu-x86_64 -cpu Nehalem
  run_checksum 'scalar avx2' qemu-x86_64 -cpu Haswell
  run_checksum 'scalar avx2' qemu-x86_64 -cpu Haswell,-aes
}

# emulated TARGET EMULATOR SETS FLAG...
emulated() {
  needs "$1-g++:g++-$1" "$2:qemu-user"
  make_checksum "$1-g++" -static "${@:4}"
  run_checksum "$3" "$2"
}

needs_mingw() { needs "$mingw:g++-mingw-w64-x86-64-posix"; }

needs_wine() {
  needs_x86_host
  needs_mingw
  needs wine
}

run_under_wine() {
  export WINEPREFIX=$PWD/wine WINEDEBUG=-all
  trap 'wineserver --wait; rm -rf "$WINEPREFIX"' EXIT
  run_checksum "${1:-$any}" wine
}

build_gcc_fast_math() { needs g++; native g++ -std=c++17 -O3 -ffast-math -march=native "${bare[@]}"; }
build_gcc_mixed() { needs g++; mixed g++ -std=c++17; }
build_gcc_lto() { needs g++; native g++ -std=c++20 -O2 -flto; }
build_gcc_native() { needs g++; native g++ -std=gnu++23 -O1 -march=native -ffp-contract=fast; }
build_newest_gcc() { needs_newest_gcc; native "$newest_gcc" -static -std=c++23 -O3 -ffast-math -masm=intel; }
build_newest_gcc_mixed() { needs_newest_gcc; mixed "$newest_gcc" -static -std=c++20; }

build_clang_fast_math() {
  needs clang++-14:clang-14
  native clang++-14 -std=c++20 -O2 -ffast-math "${bare[@]}"
  [[ $(uname -m) != x86_64 ]] || aligns_its_spills operations.o
}

build_clang_mixed() {
  needs clang++-14:clang-14
  one_at_a_time ensure_packages libc++-14-dev libc++abi-14-dev || true
  clang++-14 -stdlib=libc++ -x c++ -fsyntax-only - <<<'#include <version>' || skip "libc++ is not installed"
  mixed clang++-14 -std=c++17 -stdlib=libc++
}

build_clang19_fast_math() {
  needs clang++-19:clang-19
  native clang++-19 -std=c++17 -O3 -ffast-math -march=native -DCHECKSUM_REFERENCE
  native clang++-19 -std=c++17 -O3 -ffast-math -march=native
}

build_no_evex512() {
  needs_x86_host
  needs clang++-19:clang-19
  native clang++-19 -std=c++17 -O0 -mno-evex512
}

build_clang19_lto() {
  needs clang++-19:clang-19 ld.lld-19:lld-19
  native clang++-19 -std=c++23 -O2 -flto=thin -fuse-ld=lld -Wno-unused-command-line-argument
}

build_portable() {
  needs g++
  no_gnu_extensions g++ -std=c++17 -DFEWBITS_PORTABLE
  make_checksum g++ -std=c++17 -O2 -DFEWBITS_PORTABLE
  run_checksum scalar
}

# on_emulated_avx512 COMPILER FLAG...: for machines that lack it, where no other build runs the AVX-512 kernels.
on_emulated_avx512() {
  needs_x86_host
  needs bochs:bochs-term
  make_checksum "$@"
  local left_out=convert.f16.ties
  run_checksum 'scalar avx2 avx512' "$portability/avx512_machine"
  run_checksum 'scalar avx2 avx512' "$portability/avx512_machine" --vaes
}

build_avx512_gcc() { needs g++; on_emulated_avx512 g++ -std=c++17 -O2; }
build_avx512_clang() { needs clang++-19:clang-19; on_emulated_avx512 clang++-19 -std=c++17 -O3 -ffast-math; }

# The emulator logs each instruction that it meets, which shows whether AES's were among them.
build_aarch64_fast_math() {
  local logged=(qemu-aarch64 -d in_asm -D instructions)
  emulated aarch64-linux-gnu qemu-aarch64 'scalar neon' -std=c++20 -O3 -ffast-math
  run_checksum 'scalar neon' "${logged[@]}"
  grep -qw aese instructions
  compile without_aes without_aes.o aarch64-linux-gnu-g++
  aarch64-linux-gnu-g++ -static -Wl,--wrap=getauxval operations.o checksum.o without_aes.o -o checksum.exe
  run_checksum 'scalar neon' "${logged[@]}"
  if grep -w aese instructions; then return 1; fi
}

build_aarch64_clang() {
  needs clang++-19:clang-19 aarch64-linux-gnu-g++:g++-aarch64-linux-gnu qemu-aarch64:qemu-user
  make_checksum clang++-19 --target=aarch64-linux-gnu -static -std=c++17 -O2
  run_checksum 'scalar neon' qemu-aarch64
}

build_i686() { emulated i686-linux-gnu qemu-i386 scalar -std=c++17 -O2; }
build_i686_sse() { emulated i686-linux-gnu qemu-i386 scalar -std=c++17 -O1 -msse2 -mfpmath=sse; }
build_riscv64() { emulated riscv64-linux-gnu qemu-riscv64 scalar -std=c++17 -O2; }
# -Wno-psabi: g++ notes that it has passed some structs differently since version 7.
build_arm32() { emulated arm-linux-gnueabihf qemu-arm scalar -std=c++17 -O2 -Wno-psabi; }

build_mingw() {
  needs_wine
  make_checksum "$mingw" -static -std=c++17 -O2
  run_under_wine
}

# Without optimisation every vector passes through the stack, which is aligned to only 16 bytes on Windows. GCC uses
# aligned moves there all the same, but Debian's is patched not to, so the fault is put back into its output.
build_mingw_debug() {
  needs_wine
  "$mingw" -std=c++20 -O0 "${strict[@]}" -S "$portability/operations.cpp" -o patched.s
  sed -E '/%[yz]mm/{/\(%r[sb]p\)/{s/vmovdqu(32|64)?\>/vmovdqa\1/;s/vmovup/vmovap/}}' patched.s >operations.s
  grep -q 'vmovdqa.*%ymm' operations.s
  compile checksum checksum.o "$mingw" -std=c++20
  "$mingw" -static operations.s checksum.o -o checksum.exe
  run_under_wine
}

# clang_cl VERSION FLAG...: Microsoft's ABI, macros and way of parsing, over MinGW's standard library.
clang_cl() {
  needs "clang-cl-$1:clang-tools-$1"
  needs_mingw
  local folder folders=()
  for folder in $("$mingw" -E -v -x c++ /dev/null 2>&1 | grep -E '^ /\S*(/c\+\+\S*|mingw32/include)$'); do
    folders+=(/imsvc "$folder")
  done
  "clang-cl-$1" /std:c++17 /W4 /WX /GS- /GR- /Zl /clang:-fgnuc-version=12 /D__STRICT_ANSI__ "${folders[@]}" \
    "/FI$portability/clang_cl_first.hpp" "/I$root/include" "${@:2}" /c /Fooperations.obj -- "$portability/operations.cpp"
}

clang_cl_under_wine() {
  needs_wine
  needs_avx2
  clang_cl "$@"
  compile checksum checksum.o "$mingw" -std=c++17
  "$mingw" -static operations.obj checksum.o -Wl,--defsym,__chkstk=___chkstk_ms,--defsym,_fltused=0 -o checksum.exe
  run_under_wine 'scalar avx2.*'
}

build_clang_cl() { clang_cl_under_wine 14 /Od; }
build_clang_cl_optimised() { clang_cl_under_wine 19 /O2 /fp:fast; }

# Only compiled, since nothing here runs Windows on Arm.
build_clang_cl_arm64() {
  needs llvm-objdump-19:llvm-19
  clang_cl 19 --target=aarch64-pc-windows-msvc /O1
  llvm-objdump-19 --disassemble operations.obj >instructions
  grep -qw fcvtn2 instructions
  echo "compiled with the NEON kernels, and not run"
}

# The x86 targets as MSVC gets them.
build_intrinsics_gcc() {
  needs g++
  needs_avx2
  needs qemu-x86_64:qemu-user
  no_assembly g++ -std=c++17 -DFEWBITS_WITHOUT_GNU
  make_checksum g++ -std=c++17 -O2 -ffast-math -DFEWBITS_WITHOUT_GNU
  run_checksum 'scalar avx2.*'
  run_checksum 'scalar avx2' qemu-x86_64 -cpu Haswell,-aes
}

build_intrinsics_clang_cl() { clang_cl_under_wine 19 /O2 /DFEWBITS_WITHOUT_GNU; }
build_intrinsics_avx512() { needs g++; on_emulated_avx512 g++ -std=c++17 -O2 -ffast-math -DFEWBITS_WITHOUT_GNU; }

build_wasm32() {
  needs clang++-19:clang-19 wasm-ld-19:lld-19 node:nodejs
  one_at_a_time ensure_packages wasi-libc libc++-19-dev-wasm32 libc++abi-19-dev-wasm32 libclang-rt-19-dev-wasm32 ||
    skip "the libraries for wasm32 are not installed"
  # The program's own arrays are larger than the linker's default stack of 64 KiB.
  make_checksum clang++-19 --target=wasm32-wasi -std=c++17 -O1 "${bare[@]}" -Wl,-z,stack-size=262144 \
    -Wno-unused-command-line-argument
  run_checksum scalar node --no-warnings --experimental-wasi-unstable-preview1 "$portability/run_wasi.js"
}

build_headers() {
  needs g++
  only_strides_compile_transposes g++ -std=c++17 -O2
  each_header_alone g++ -std=c++17
}

build_windows_headers() {
  needs_mingw
  local after_windows=("$mingw" -std=c++17 -include "$portability/windows_first.hpp")
  compile operations operations.o "${after_windows[@]}" -O0
  each_header_alone "${after_windows[@]}"
}

# The operations as the host code of a .cu file. No GPU is needed to run it.
build_cuda() {
  command -v nvcc >/dev/null || skip "nvcc is not installed"
  needs g++
  nvcc -std=c++17 -O1 -Werror all-warnings "-I$root/include" -x cu -c "$portability/operations.cpp" -o operations.o
  compile checksum checksum.o g++ -std=c++17
  nvcc operations.o checksum.o -o checksum.exe
  run_checksum "$any"
}
