#!/usr/bin/env bash
# Installs, builds in build/fuzz, and runs libFuzzer with AddressSanitizer and UBSan. It fails on a
# finding: a crash, an exception other than fleet::Error, a leak, 30 s on one input, or 256 MiB in
# one allocation.
#
#   tools/fuzz.sh [SECONDS [TARGET...]]   By default 600 s for each target, as many at once as cores.
#
# The target NAME is tests/fuzz/NAME_fuzzer.cpp. It starts from the seeds that it generates, the
# files in tests/fuzz/seeds/NAME/ if there are any, and what earlier runs kept in build/fuzz/NAME/.
# To repeat a finding, give its file to build/fuzz/bin/NAME_fuzzer.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
  for source in tests/fuzz/*_fuzzer.cpp; do targets+=("$(basename "$source" _fuzzer.cpp)"); done
fi
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 [SECONDS [TARGET...]]" >&2
  exit 2
fi
for name in "${targets[@]}"; do
  [[ -f tests/fuzz/${name}_fuzzer.cpp ]] && continue
  echo "$0: there is no tests/fuzz/${name}_fuzzer.cpp" >&2
  exit 2
done

tools/install-packages.sh --fuzz
cmake -S . -B build/fuzz -G Ninja -DFLEET_FUZZ=ON -DFLEET_CUDA=OFF \
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22
cmake --build build/fuzz --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
  --target "${targets[@]/%/_fuzzer}"

# Every input is written to a file, so those stay in memory.
TMPDIR=$(mktemp -d -p /dev/shm fleet-fuzz-XXXXXX)
trap 'rm -rf "$TMPDIR"' EXIT
export TMPDIR ASAN_SYMBOLIZER_PATH=/usr/lib/llvm-22/bin/llvm-symbolizer UBSAN_OPTIONS=print_stacktrace=1
# That check sweeps its frames after each exception, and most inputs end in one.
export ASAN_OPTIONS=detect_stack_use_after_return=0

fuzz() {
  local name=$1 seconds=$2
  local out=build/fuzz/$name
  mkdir -p "$out/corpus"
  [[ ! -d tests/fuzz/seeds/$name ]] || cp -r "tests/fuzz/seeds/$name/." "$out/corpus"
  if FLEET_FUZZ_CORPUS=$out/corpus "build/fuzz/bin/${name}_fuzzer" "$out/corpus" \
    -max_total_time="$seconds" -timeout=30 -malloc_limit_mb=256 -close_fd_mask=3 \
    -artifact_prefix="$out/" &>"$out/log"; then
    echo "$name: $(grep -w DONE "$out/log")"
  else
    tail -n 60 "$out/log" >&2
    echo "$name: failed; see $out/log" >&2
    return 1
  fi
}
export -f fuzz
printf '%s\n' "${targets[@]}" | xargs -P "$(nproc)" -I{} bash -c "fuzz {} $seconds"
