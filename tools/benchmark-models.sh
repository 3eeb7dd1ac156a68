#!/usr/bin/env bash
# Installs PyTorch, builds fleet-train and times GPT-2, ResNet-50 and an LSTM in both. The table goes
# to standard output. Arguments go to tests/benchmarks/compare_models.py: --help lists them.
#
#   tools/benchmark-models.sh [--data FOLDER] [--no_compile]
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

# In a subshell, so that --data may be relative to the caller's folder.
(
  cd "$root"
  tools/install-packages.sh --test
  tools/make-venv.sh build/torch-venv tests/benchmarks/requirements.txt
  cmake -S . -B build -G Ninja
  cmake --build build --parallel "$(nproc)" --target fleet-train
) >&2
exec "$root/build/torch-venv/bin/python" "$root/tests/benchmarks/compare_models.py" "$@"
