# shellcheck shell=bash disable=SC2154
# Source this file from bash, after cmake/scripts.sh.

# write_onnx_cases NAME: puts ONNX's conformance cases where the tests of that build look for them. Without the pinned
# package it says so, and that test is skipped, unless FEWBITS_NO_SKIP=1.
write_onnx_cases() {
  local pin folder=$build_root/$1/tests
  pin=$(grep '^onnx==' "$root/cmake/python-requirements.txt")
  mkdir -p "$folder"
  if ensure_python_tools "$pin" && "$python_tools/python" -W ignore "$root/tests/vectors/onnx_cases.py" >"$folder/onnx.new"; then
    mv "$folder/onnx.new" "$folder/onnx.txt"
  else
    echo "ONNX's conformance cases need Python 3 with venv, and $pin from pip." >&2
    [[ ${FEWBITS_NO_SKIP:-0} == 0 ]]
  fi
}
