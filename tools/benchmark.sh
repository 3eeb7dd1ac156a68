#!/usr/bin/env bash
# Installs PyTorch, builds fleet-train and times the two. The table goes to standard output.
# Arguments go to tests/benchmarks/compare.py: --help lists them.
set -euo pipefail
cd "$(dirname "$0")/.."

{
  tools/install-packages.sh --test
  tools/make-venv.sh build/torch-venv tests/benchmarks/requirements.txt
  cmake -S . -B build -G Ninja
  cmake --build build --parallel "$(nproc)" --target fleet-train fleetrun
} >&2
exec build/torch-venv/bin/python tests/benchmarks/compare.py "$@"
