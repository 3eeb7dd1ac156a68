#!/usr/bin/env bash
# Installs, builds with sanitizers in a folder of build/, and runs tests.
#
#   tools/sanitize.sh address   The tests of tools/test.sh, under AddressSanitizer and UBSan.
#   tools/sanitize.sh thread    Those of tests/runtime, under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."

case "$*" in
  address) sanitizers=address,undefined target=all tests=. ;;
  thread) sanitizers=thread target=tests/runtime/all tests=tests/runtime ;;
  *)
    echo "usage: $0 address | thread" >&2
    exit 2
    ;;
esac
out=$PWD/build/$1

tools/install-packages.sh --test
cmake -S . -B "$out" -G Ninja -DFLEET_SANITIZE="$sanitizers"
cmake --build "$out" --parallel "$(nproc)" --target "$target"

# LLVM's headers would poison memory that its libraries, which are not instrumented, hand out again.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1:exitcode=99
# g++ 12's leak check crashes on its own guess at a loaded library's thread-local storage.
ASAN_OPTIONS+=:intercept_tls_get_addr=0
# Some tests bound a process's memory, which includes this.
ASAN_OPTIONS+=:quarantine_size_mb=32
export UBSAN_OPTIONS=print_stacktrace=1:exitcode=99
export TSAN_OPTIONS="suppressions=$PWD/tests/sanitizers/tsan.supp halt_on_error=1"
ctest --test-dir "$out/$tests" --output-on-failure --no-tests=error --parallel "$(nproc)"
[[ $1 == address ]] || exit 0
tools/make-venv.sh build/venv tests/requirements.txt
build/venv/bin/lit -sv "$out/tests/lit"
FLEET_BUILD_DIR=$out build/venv/bin/pytest -n 2 tests --ignore tests/random_programs
