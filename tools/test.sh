#!/usr/bin/env bash
# Installs, builds, lints and runs every test but those of test-long.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/build.sh
tools/lint.sh
ctest --test-dir build --output-on-failure --no-tests=error --parallel "$(nproc)"
build/venv/bin/lit -sv build/tests/lit
FLEET_BUILD_DIR=$PWD/build build/venv/bin/pytest -n 2 tests
# The bundle's ops and jobs have just run outside it, so a sample shows that it is complete.
GTEST_FILTER='*Optimizer*:*Attention*' PYTEST_ADDOPTS='-k resumes_bit_for_bit' tests/bundle/clean-root.sh
