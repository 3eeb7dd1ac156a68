#!/usr/bin/env bash
# Installs PyTorch, JAX and Paddle, builds fleet-train and times them side by side. The tables go to
# standard output, and results.json and chart.svg to build/benchmark. Arguments go to
# tests/benchmarks/compare.py: --help lists them.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

# In a subshell, so that paths may be relative to the caller's folder.
(
  cd "$root"
  tools/build.sh fleet-train fleetrun floor fleet_stubs
  tools/make-venv.sh build/torch-venv tests/benchmarks/requirements.txt
  for name in compare jax paddle; do
    tools/make-venv.sh "build/$name-venv" "tests/benchmarks/$name-requirements.txt"
  done
) >&2
exec "$root/build/compare-venv/bin/python" "$root/tests/benchmarks/compare.py" "$@"
