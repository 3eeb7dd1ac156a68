#!/usr/bin/env bash
# Writes the Debian package, and a wheel that carries its libraries, to build/packages.
# The wheel is built from this tree, or from a source that pip takes, such as git+file:///PATH.
set -euo pipefail
source=${1:-.}
cd "$(dirname "$0")/.."

tools/build.sh
tools/make-venv.sh build/package-venv tools/package-requirements.txt
rm -rf build/packages
cpack --config build/CPackConfig.cmake -B build/packages
build/package-venv/bin/pip wheel --quiet --no-deps --wheel-dir build/packages/plain "$source"
PATH=$PWD/build/package-venv/bin:$PATH auditwheel repair --wheel-dir build/packages build/packages/plain/*.whl
rm -r build/packages/{_CPack_Packages,plain}
