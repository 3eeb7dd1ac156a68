#!/usr/bin/env bash
# Installs, builds and runs the long tests, which need PyTorch, Paddle, Java and models from Hugging
# Face. Those of real data are skipped without FLEET_TEST_DATA, and those of a Kubernetes API
# server without micromamba. Arguments go to pytest.
#
#   FLEET_TEST_DATA=FOLDER tools/test-long.sh [-k twins]
set -euo pipefail
[[ -z ${FLEET_TEST_DATA:-} ]] || FLEET_TEST_DATA=$(realpath "$FLEET_TEST_DATA")
cd "$(dirname "$0")/.."

tools/install-packages.sh --long
tools/make-venv.sh build/torch-venv tests/long/requirements.txt
if [[ ! -x build/kubernetes/bin/kube-apiserver ]] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/build/kubernetes" --channel conda-forge \
    --override-channels kubernetes-server kubernetes-client etcd
fi
tools/make-venv.sh build/paddle-venv tests/benchmarks/paddle-requirements.txt
tools/build.sh

FLEET_BUILD_DIR=$PWD/build exec build/torch-venv/bin/pytest tests/long "$@"
