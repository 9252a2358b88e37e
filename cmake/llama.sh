# shellcheck shell=bash
# Source this file from bash. `ensure_ggml` installs, once, conda-forge's CPU build of llama.cpp under
# ${XDG_CACHE_HOME:-~/.cache}/fewbits, and sets GGML_LIBRARY to its libggml-base. It fails without micromamba.

peer_llama_cpp=9222

ensure_ggml() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/fewbits/llama.cpp-$peer_llama_cpp
  if [[ ! -e $prefix/complete ]]; then
    command -v micromamba >/dev/null || { echo "fewbits: llama.cpp is installed with micromamba" >&2 && return 1; }
    echo "fewbits: installing llama.cpp into $prefix (about 1 GB, once)" >&2
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "llama.cpp=$peer_llama_cpp=cpu*" >&2 || return
    touch "$prefix/complete"
  fi
  export GGML_LIBRARY=$prefix/lib/libggml-base.so
}
