#!/usr/bin/env bash
# Installs, builds, and trains mnist with two parameter servers and two trainers.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install-packages.sh
cmake -S . -B build -G Ninja
cmake --build build --parallel "$(nproc)" --target fleet-train fleetrun
exec build/bin/fleetrun --server_num 2 --worker_num 2 \
  build/bin/fleet-train --model mnist --batch_size 64 --pass_num 2 --with_test
