#!/usr/bin/env bash
# Installs PyTorch and Paddle, builds fleet-train and times the CTR model beside one of them. The
# table goes to standard output. Arguments go to tests/benchmarks/compare_ctr.py: --help lists them.
#
#   tools/benchmark-ctr.sh --data FOLDER [--suite local|servers]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

# In a subshell, so that --data may be relative to the caller's folder.
(
  cd "$root"
  tools/install-packages.sh --test
  tools/make-venv.sh build/torch-venv tests/benchmarks/requirements.txt
  tools/make-venv.sh build/paddle-venv tests/benchmarks/paddle-requirements.txt
  cmake -S . -B build -G Ninja
  cmake --build build --parallel "$(nproc)" --target fleet-train fleetrun
) >&2
exec "$root/build/torch-venv/bin/python" "$root/tests/benchmarks/compare_ctr.py" "$@"
