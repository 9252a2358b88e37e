# shellcheck shell=bash
# The steps that builds.sh is made of. Each works in the current folder.
portability=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=cmake/scripts.sh
source "$portability/../../cmake/scripts.sh"

skip_status=77
newest_gcc_version=16.2.0
newest_gcc_prefix=$tool_cache/gxx-$newest_gcc_version
newest_gcc=$newest_gcc_prefix/bin/x86_64-conda-linux-gnu-g++
strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror "-I$root/include")
launcher=$(command -v ccache || true)

skip() {
  echo "$1"
  exit "$skip_status"
}

# one_at_a_time COMMAND...: builds run side by side, but installers cannot.
one_at_a_time() { { flock 9 && "$@"; } 9>../install.lock; }

# needs COMMAND[:PACKAGE]...: installs each command's Debian package, and skips the build if that does not provide it.
needs() {
  local need
  for need in "$@"; do
    command -v "${need%%:*}" >/dev/null || one_at_a_time ensure_packages "${need#*:}" || true
    command -v "${need%%:*}" >/dev/null || skip "${need%%:*} is not installed"
  done
}

needs_x86_host() { [[ $(uname -m) == x86_64 ]] || skip "needs an x86-64 machine"; }

needs_avx2() { grep -qsw avx2 /proc/cpuinfo || skip "needs a CPU with AVX2"; }

ensure_newest_gcc() {
  [[ ! -x $newest_gcc ]] || return 0
  local conda
  conda=$(command -v micromamba mamba conda | head -n 1 || true)
  [[ -n $conda && ${FEWBITS_NO_INSTALL:-0} != 1 ]] || skip "g++ $newest_gcc_version needs micromamba, mamba or conda"
  "$conda" create -q -y -p "$newest_gcc_prefix" --override-channels -c conda-forge \
    "gxx_impl_linux-64=$newest_gcc_version"
}

needs_newest_gcc() {
  needs_x86_host
  one_at_a_time ensure_newest_gcc
}

# compile NAME OBJECT COMPILER FLAG...
compile() { ${launcher:+"$launcher"} "${@:3}" "${strict[@]}" -c "$portability/$1.cpp" -o "$2"; }

# make_checksum COMPILER FLAG...: builds the program, with any objects in `linked_first` ahead of its own.
make_checksum() {
  compile operations operations.o "$@"
  compile checksum checksum.o "$@"
  "$@" ${linked_first:+"$linked_first"} operations.o checksum.o -o checksum.exe
}

# run_checksum SETS [EMULATOR...]: runs it. SETS is a pattern for the instruction sets that it must have covered.
# `left_out` may name one call that the emulator itself gets wrong.
run_checksum() {
  "${@:2}" ./checksum.exe "$portability/checksum.txt" ${left_out:+"$left_out"} | tr -d '\r' | tee result
  grep -Eq "modes on $1\$" result || { echo "It should have run on: $1" && return 1; }
}

# The linker may swap a weak function for the copy in any other file, which may have been built for a newer CPU.
no_weak_functions() {
  nm --demangle --defined-only "$1" >symbols
  grep -q ' t .*fewbits::' symbols || { echo "$1 holds none of the library's functions" && return 1; }
  if grep ' W ' symbols | grep -Ev ' W (__clang_call_terminate|DW\.ref\.)'; then
    echo "The functions above are weak symbols."
    return 1
  fi
}

# never_says PATTERN COMPILER FLAG...: reads the library's own lines after preprocessing, as g++ accepts them all.
never_says() {
  printf '#include <fewbits/%s.hpp>\n' fewbits ggml weights | "${@:2}" "-I$root/include" -E -x c++ - |
    awk '/^# [0-9]+ "/ { ours = /include\/fewbits\/.*"( [12])?$/; next } ours' >preprocessed
  grep -q 'namespace fewbits' preprocessed || { echo "The library's lines were not found." && return 1; }
  if grep -E "$1" preprocessed; then
    echo "The lines above use GNU extensions."
    return 1
  fi
}

no_gnu_extensions() { never_says '\<(__[a-z]|asm\>|_Float16)|^#pragma' "$@"; }
no_assembly() { never_says '\<(__asm|asm\>|__atomic|__sync|__builtin_(expect|constant_p))' "$@"; }

# each_header_alone COMPILER FLAG...: the public headers. Those of interop/ need other packages; their tests take them.
each_header_alone() {
  local header count=0
  for header in "$root"/include/fewbits/{,reference/}*.hpp; do
    echo "#include <${header#"$root/include/"}>" >alone.cpp
    "$@" "${strict[@]}" -fsyntax-only alone.cpp
    ((++count))
  done
  echo "$count headers compile alone"
}

# only_strides_compile_transposes COMPILER FLAG...: the code for transposed tensors is 10 KB, and takes time to compile.
only_strides_compile_transposes() {
  compile contiguous_calls contiguous.o "$@"
  compile contiguous_calls strided.o "$@" -DWITH_STRIDES
  nm --demangle contiguous.o >contiguous_symbols
  nm --demangle strided.o >strided_symbols
  grep -q transpose strided_symbols || { echo "The code for transposing was not recognised." && return 1; }
  if grep transpose contiguous_symbols; then
    echo "Contiguous calls compile the functions above."
    return 1
  fi
}

# aligns_its_spills OBJECT: a kernel that keeps vectors on the stack must align its frame.
aligns_its_spills() {
  objdump --disassemble --demangle --no-show-raw-insn "$1" | awk -v RS= '
    /^[^\n]*fewbits::detail::avx/ && /%[yz]mm[0-9]+,[-0-9a-fx]*\(%rsp\)/ {
      print (/and +\$0xf+[ce]0,%rsp/ ? "aligned" : $0)
    }' >frames
  grep -q '^aligned' frames || { echo "$1 has no kernel with an aligned frame" && return 1; }
  if grep '>:$' frames; then
    echo "The kernels above should call align_spills."
    return 1
  fi
}
