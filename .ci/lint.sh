# shellcheck shell=bash disable=SC2154
# The stages of .ci/run that read the code without running it.

python_linters=(ruff==0.17.8 mypy==2.5.0)

# files PATTERN...: the project's files, committed or new.
files() { git ls-files --cached --others --exclude-standard -- "$@"; }

stage_format() {
  ensure_packages clang-format-14 shellcheck
  files '*.cpp' '*.hpp' '*.cuh' '*.inc' '*.h' | xargs clang-format-14 --dry-run --Werror
  files ':!:*.md' | xargs grep -lIE '^#(!.*bash| shellcheck)' | xargs shellcheck --external-sources --severity=warning
}

stage_python() {
  local program
  ensure_python_tools "${python_linters[@]}"
  "$python_tools/ruff" check .
  "$python_tools/ruff" format --check .
  # Folder by folder, because each is a program whose modules import each other by their bare names.
  for program in $(files '*.py' ':!:tests/*' ':!:*/tests/*' | xargs -r dirname | sort -u); do
    "$python_tools/mypy" "$program"/*.py
  done
}

# Most of clang-tidy's time goes on matching the same system headers again in each file. So the files that take in
# the library's headers, and the examples, get every check; other tests and the benchmarks get a cheaper set.
tidy_file() {
  local fewer_checks='-bugprone-*,-modernize-*,-performance-*,-readability-*,-misc-unused-using-decls'
  fewer_checks+=',bugprone-branch-clone,bugprone-integer-division,bugprone-too-small-loop-variable'
  case $2 in
    tests/portability/* | tests/compat/* | tests/interop/*) clang-tidy-14 --quiet -p "$1" "$2" ;;
    tests/* | */tests/*) clang-tidy-14 --quiet -p "$1" --checks="$fewer_checks" "$2" ;;
    # Google Benchmark owns what it registers. The false leak is reported in its header, out of NOLINT's reach.
    bench/*) clang-tidy-14 --quiet -p "$1" --checks="$fewer_checks,-clang-analyzer-cplusplus.NewDeleteLeaks" "$2" ;;
    *) clang-tidy-14 --quiet -p "$1" "$2" ;;
  esac
}

ensure_tidy_packages() {
  ensure_packages clang-tidy-14
  ensure_clang
  ensure_example_packages
  ensure_bench_packages
  ensure_packages librandom123-dev libdnnl-dev libxnnpack-dev libcpuinfo-dev libpthreadpool-dev
  ensure_aarch64
  ensure_peer_python
}

# Checks each source file with its own flags, and through them the headers and *.inc files.
stage_tidy() {
  ensure_tidy_packages
  configure tidy -DCMAKE_CXX_COMPILER=clang++-14 \
    -DFEWBITS_TEST_SUITES='unit;runtime;cuda;thorough;interop;fuzz;compat;misuse;portability'
  local file status=0 python_includes
  mapfile -t python_includes < <("$PEER_PYTHON" -c 'import nanobind, sysconfig
print("-isystem", nanobind.include_dir(), "-isystem", sysconfig.get_path("include"), sep="\n")')
  export -f tidy_file
  for file in $(files '*.cpp'); do
    if grep -qF "\"$root/$file\"" "$build_root/tidy/compile_commands.json"; then
      echo "$file"
    elif [[ $file == bench/probes/* || $file == tests/package/* ]]; then
      clang-tidy-14 --quiet "$file" -- -std=c++17 -Iinclude >&2 || exit
    elif [[ $file == examples/python/* ]]; then
      clang-tidy-14 --quiet "$file" -- -std=c++17 -fopenmp -Iinclude "${python_includes[@]}" >&2 || exit
    else
      echo "$file is not part of the CMake build, so its flags are unknown" >&2
      exit 1
    fi
  done | xargs -P "$parallel_jobs" -n 1 bash -c 'tidy_file "$@" 2>&1' - "$build_root/tidy" |
    sed '/^[0-9]* warnings* generated\.$/d' || status=$?
  # The parts of the library that this machine's build does not see.
  printf '%s\n' --target=aarch64-linux-gnu -DFEWBITS_PORTABLE -DFEWBITS_WITHOUT_GNU |
    xargs -P "$parallel_jobs" -I FLAG clang-tidy-14 --quiet tests/portability/operations.cpp -- -std=c++17 -Iinclude FLAG
  return "$status"
}
