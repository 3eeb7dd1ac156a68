#!/usr/bin/env bash
# Installs what the tests need, and builds these targets, or all, with the Python package.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh --test
tools/make-venv.sh build/venv tests/requirements.txt
cmake -S . -B build -G Ninja -DFLEET_WERROR=ON -DFLEET_PYTHON=ON \
  -DPython_EXECUTABLE="$PWD/build/venv/bin/python"
cmake --build build --parallel "$(nproc)" --target "${@:-all}"
