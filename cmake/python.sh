# shellcheck shell=bash
# Source this file from bash. `ensure_peer_python` makes, once, an environment with the pinned Python peers under
# ${XDG_CACHE_HOME:-~/.cache}/fewbits, and sets PEER_PYTHON to its interpreter. It reports on standard error.

peer_requirements="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/python-requirements.txt"
# The release that is built against the pinned torch. Only its compiled kernels are used, so its dependencies (which
# pin an older torchao) are left out.
peer_executorch=executorch==1.1.0

peer_version() { sed -n "s/^$1==//p" "$peer_requirements"; }

create_peer_interpreter() {
  local prefix=$1 python
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.12 pip \
      "pytorch-cpu=$(peer_version torch)" "onnxruntime=$(peer_version onnxruntime)=*cpu*" \
      "numpy=$(peer_version numpy)"
    return
  fi
  for python in python3.12 python3.13 python3; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
      "$python" -m venv "$prefix"
      return
    fi
  done
  echo "fewbits: the Python peers need micromamba, or Python 3.12 or later with its venv module"
  return 1
}

install_peers() {
  local prefix=$1
  local pip=("$prefix/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore)
  echo "fewbits: installing the Python peers into $prefix (a few minutes, once)"
  rm -rf "$prefix"
  create_peer_interpreter "$prefix" || return
  "${pip[@]}" --requirement "$peer_requirements" || return
  "${pip[@]}" --no-deps --only-binary=:all: "$peer_executorch" ||
    echo "fewbits: no $peer_executorch wheel for this machine; comparisons with it will be skipped"
  touch "$prefix/complete"
}

ensure_peer_python() {
  local cache=${XDG_CACHE_HOME:-$HOME/.cache}/fewbits pins prefix
  # Named after the pins, so that changing one makes a new environment; comments do not count.
  pins=$({ grep '^[a-z]' "$peer_requirements" && echo "$peer_executorch"; } | cksum | cut -d' ' -f1)
  prefix=$cache/python-$pins
  mkdir -p "$cache" || return
  (
    # Two commands may start together; the second waits for the first.
    if command -v flock >/dev/null; then flock 9; fi
    [ -e "$prefix/complete" ] || install_peers "$prefix"
  ) 9>"$prefix.lock" >&2 || return
  export PEER_PYTHON=$prefix/bin/python
}

# ensure_transformers: the same with Transformers and its loaders of quantized models, as PEER_PYTHON. Only the
# commands that run a model need them.
ensure_transformers() {
  local pins=(transformers==5.27.1 accelerate==1.16.0 compressed-tensors==0.21.0 bitsandbytes==0.50.2) environment
  ensure_peer_python
  environment=${PEER_PYTHON%/bin/python}-transformers-$(cksum <<<"${pins[*]}" | cut -d' ' -f1)
  if [[ ! -e $environment/complete ]]; then
    "$PEER_PYTHON" -m venv --system-site-packages "$environment"
    "$environment/bin/python" -m pip install --quiet --no-compile "${pins[@]}"
    touch "$environment/complete"
  fi
  PEER_PYTHON=$environment/bin/python
}
