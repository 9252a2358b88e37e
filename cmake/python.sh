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

# ensure_layer NAME PIN...: the peers and these packages too, as PEER_PYTHON.
ensure_layer() {
  local pins=("${@:2}") environment
  ensure_peer_python
  environment=${PEER_PYTHON%/bin/python}-$1-$(cksum <<<"${pins[*]}" | cut -d' ' -f1)
  if [[ ! -e $environment/complete ]]; then
    "$PEER_PYTHON" -m venv --system-site-packages "$environment"
    "$environment/bin/python" -m pip install --quiet --no-compile "${pins[@]}"
    touch "$environment/complete"
  fi
  PEER_PYTHON=$environment/bin/python
}

# With Transformers and its loaders of quantized models. Only the commands that run a model need them.
ensure_transformers() {
  ensure_layer transformers transformers==5.27.1 accelerate==1.16.0 compressed-tensors==0.21.0 bitsandbytes==0.50.2 \
    greenlet==3.5.6 threadpoolctl==3.8.0
}

# With the Triton that the pinned torch's builds for GPUs bring.
ensure_triton() { ensure_layer triton triton==3.6.0; }

# ensure_gpu_python [INDEX]: as PEER_PYTHON, an environment of its own with a build of torch for GPUs, which brings
# Triton. It is PyPI's, for CUDA, or that of another index. It runs packages that were built for the peers' interpreter.
ensure_gpu_python() {
  local name pins=() environment
  for name in torchao numpy ml_dtypes tabulate pytest; do pins+=("$name==$(peer_version "$name")"); done
  ensure_peer_python
  environment=${PEER_PYTHON%/bin/python}-gpu-$(cksum <<<"$*" | cut -d' ' -f1)
  if [[ ! -e $environment/complete ]]; then
    echo "fewbits: installing PyTorch for GPUs into $environment (several gigabytes, once)" >&2
    "$PEER_PYTHON" -m venv "$environment"
    "$environment/bin/python" -m pip install --quiet --no-compile ${1:+--index-url "$1"} "torch==$(peer_version torch)"
    "$environment/bin/python" -m pip install --quiet --no-compile "${pins[@]}"
    touch "$environment/complete"
  fi
  PEER_PYTHON=$environment/bin/python
}
