# shellcheck shell=bash
# Our own Python package, for the commands that run it. Source this file from bash.
# shellcheck source=cmake/scripts.sh
source "$(dirname "${BASH_SOURCE[0]}")/scripts.sh"
# shellcheck source=cmake/python.sh
source "$root/cmake/python.sh"

# build_fewbits_python INTERPRETER NAME LEVEL: builds it in the build folder NAME, and puts it on PYTHONPATH. Only what
# has changed is compiled again.
build_fewbits_python() {
  local folder
  ensure_packages g++ cmake ninja-build
  mkdir -p "$build_root/$2"
  folder=$(cd "$build_root/$2" && pwd)
  echo "Building the package fewbits into $folder/site" >&2
  "$1" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-deps --no-build-isolation \
    --upgrade --target "$folder/site" --config-settings=build-dir="$folder/build" \
    --config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE="$3 -DNDEBUG" \
    --config-settings=cmake.define.FEWBITS_WERROR="${FEWBITS_WERROR:-OFF}" "$root/examples/python" >&2
  export PYTHONPATH=$folder/site${PYTHONPATH:+:$PYTHONPATH}
}

# ensure_fewbits_python [-O0]: for the peers' interpreter.
# shellcheck disable=SC2120
ensure_fewbits_python() {
  local level=${1:--O2}
  ensure_peer_python
  build_fewbits_python "$PEER_PYTHON" "python$level" "$level"
}

# ensure_fewbits_python_without_peers: for the system's Python, in an environment with only what the package needs. Its
# bin folder is `python_tools`.
ensure_fewbits_python_without_peers() {
  python3 -c 'import os, sysconfig; assert os.path.exists(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
    ensure_packages python3-dev
  # The pinned NumPy needs a newer Python than the package does.
  local name pins=(numpy ml_dtypes)
  for name in safetensors gguf tabulate tqdm scikit-build-core nanobind; do pins+=("$name==$(peer_version "$name")"); done
  ensure_python_tools "${pins[@]}" >&2
  build_fewbits_python "$python_tools/python" python-alone -O2
}
