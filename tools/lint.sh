#!/usr/bin/env bash
# Checks the format and style of the C++, Python and shell files. It needs the packages and the
# finished build that tools/test.sh leaves.
#
#   tools/lint.sh [FILE.cpp...]   With files, the slow clang-tidy looks only at their batches.
set -euo pipefail

files=()
for file in "$@"; do files+=("$(realpath --canonicalize-existing "$file")"); done
cd "$(dirname "$0")/.."

# Prints the tree's files that pass the given tests of find, each ended by a null.
sources() {
  find . \( -path './build*' -o -path ./.git \) -prune -o -type f \( "$@" \) -print0 | sort -z
}

failed=()
check() {
  echo "lint: $1"
  "${@:2}" || failed+=("$1")
}

cpp_format() {
  sources -name '*.cpp' -o -name '*.h' -o -name '*.cu' | xargs -0 clang-format-22 --dry-run --Werror
}

shell_scripts() {
  sources -name '*.sh' -o -path ./.ci/run | xargs -0 shellcheck
}

# Prints what the build compiles for a file: the batch that includes it, or else the file.
unit_of() {
  local batch
  for batch in "${batches[@]}"; do
    grep -qF "\"$1\"" "$batch" && printf '%s\0' "$batch" && return
  done
  printf '%s\0' "$1"
}

cpp_tidy() {
  ((${#files[@]} > 0)) || mapfile -d '' files < <(sources -name '*.cpp' | xargs -0 realpath -z)
  mapfile -t batches < <(sed -nE 's|^ *"file": "(.*/Unity/.*)",?$|\1|p' build/compile_commands.json)
  # clang borrows the omp.h of g++: its own comes in a package that conflicts with other LLVMs.
  mkdir -p build/lint
  ln -sf "$(g++ -print-file-name=include/omp.h)" build/lint/omp.h
  for file in "${files[@]}"; do unit_of "$file"; done | sort -zu |
    xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build --quiet --config-file=.clang-tidy \
      --extra-arg=-Wno-error --extra-arg=-Wno-unknown-warning-option \
      --extra-arg="-isystem$PWD/build/lint"
}

check clang-format cpp_format
check ruff build/venv/bin/ruff check --quiet
check ruff-format build/venv/bin/ruff format --check --quiet
export MYPYPATH=build/python # The package, with the stubs of its native module.
check mypy build/venv/bin/mypy --no-error-summary build/python/fleet examples/python \
  tests/{benchmarks,bundle,reference}
check shellcheck shell_scripts
check clang-tidy cpp_tidy

if ((${#failed[@]} > 0)); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
