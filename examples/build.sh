# shellcheck shell=bash disable=SC2034
# What the examples' run scripts share. Source this file from bash.
# shellcheck source=cmake/scripts.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cmake/scripts.sh"

programs=$build_root/examples/examples

# build_example TARGET PACKAGE...: installs the packages and builds the target under $programs. It reports on standard
# error, and shows the build's own output only if that fails.
build_example() {
  local target=$1 log=$build_root/examples/build.log
  ensure_packages g++ cmake ninja-build "${@:2}"
  if ! command -v cmake >/dev/null; then
    echo "The examples need CMake 3.21 or later, and a C++17 compiler." >&2
    return 1
  fi
  mkdir -p "$build_root/examples"
  echo "Building $target" >&2
  if ! {
    configure examples -DFEWBITS_BUILD_TESTS=OFF -DFEWBITS_BUILD_BENCHMARKS=OFF "${unity_build[@]}" &&
      cmake --build "$build_root/examples" --target "$target" --parallel "$parallel_jobs"
  } >"$log" 2>&1; then
    cat "$log" >&2
    return 1
  fi
}
