# shellcheck shell=bash
# Our own Python package, for the commands that run it. Source this file from bash.
# shellcheck source=cmake/scripts.sh
source "$(dirname "${BASH_SOURCE[0]}")/scripts.sh"
# shellcheck source=cmake/python.sh
source "$root/cmake/python.sh"

# ensure_fewbits_python [-O0]: builds it for the peers' interpreter, and puts it on PYTHONPATH. Only what has changed is
# compiled again.
# shellcheck disable=SC2120
ensure_fewbits_python() {
  local level=${1:--O2} folder
  ensure_packages g++ cmake ninja-build
  ensure_peer_python
  mkdir -p "$build_root/python$level"
  folder=$(cd "$build_root/python$level" && pwd)
  echo "Building the package fewbits into $folder/site" >&2
  "$PEER_PYTHON" -m pip install --quiet --root-user-action=ignore --no-deps --no-build-isolation --upgrade \
    --target "$folder/site" --config-settings=build-dir="$folder/build" \
    --config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE="$level -DNDEBUG" \
    --config-settings=cmake.define.FEWBITS_WERROR="${FEWBITS_WERROR:-OFF}" "$root/examples/python" >&2
  export PYTHONPATH=$folder/site${PYTHONPATH:+:$PYTHONPATH}
}
