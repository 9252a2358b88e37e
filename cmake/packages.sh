# shellcheck shell=bash
# System packages for the project's scripts. Source this file from bash.

# ensure_packages PACKAGE...: on Debian and Ubuntu, installs those that are missing and says so; fails if it cannot.
# Elsewhere, or with FEWBITS_NO_INSTALL=1, it does nothing and succeeds.
ensure_packages() {
  if [[ ${FEWBITS_NO_INSTALL:-0} == 1 ]] || ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    return 0
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing missing packages: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  # One unreachable source fails the update, yet the packages may well come from another.
  "${apt[@]}" update >&2 || echo "apt-get update failed; trying the package lists at hand." >&2
  if ! "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null; then
    echo "Could not install: ${missing[*]}. Install them yourself, or set FEWBITS_NO_INSTALL=1 to go on without." >&2
    return 1
  fi
}
