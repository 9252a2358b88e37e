#!/usr/bin/env bash
# check_files.sh PROGRAM: a file of format version 1 still resumes, and bad files are refused in plain words.
set -euo pipefail
# shellcheck source=examples/mpi/launch.sh
source "$(dirname "$0")/launch.sh"
released=$(dirname "$0")/version_1.state

# expect STATUS WORDS ARGUMENT...
expect() {
  local status=0 output
  output=$(launch 2 "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] && return
  printf 'expected status %s and "%s", but got status %s and:\n%s\n' "$1" "$2" "$status" "$output" >&2
  exit 1
}

expect 0 "checksum 0ff62fa61a8e8b7b" 50 --resume "$released" --save "$scratch/copy"
cmp "$released" "$scratch/copy"

head -c $(($(wc -c <"$released") - 1)) "$released" >"$scratch/short"
expect 1 "is truncated" 60 --resume "$scratch/short"
printf 'fewbitsT\2\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0' >"$scratch/newer"
expect 1 "has format version 2" 60 --resume "$scratch/newer"
expect 1 "was not saved by this example" 60 --resume "$0"
expect 1 "cannot open" 1 --save "$scratch/absent/state"
