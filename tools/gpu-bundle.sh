#!/usr/bin/env bash
# Packs a finished build and its tests into one tar.xz, for a machine that has only NVIDIA's driver,
# CUDA's libraries and PyTorch. There, unpack it and call fleet-bundle/run.
#
#   [FLEET_BUILD_DIR=build] tools/gpu-bundle.sh FILE
#
# tests/bundle/programs.txt lists the programs. Those named *_test make the run's section "ops".
# docs/internals/tests.md describes the run.
set -euo pipefail
export LC_ALL=C

if (($# != 1)); then
  echo "usage: $0 FILE" >&2
  exit 2
fi
root=$(realpath "$(dirname "$0")/..")
build=$(realpath "${FLEET_BUILD_DIR:-$root/build}")
archive=$(realpath "$1")
cache=$build/bundle-cache
limit=$((55 << 20))
training_images=20000
python_packages=(_pytest execnet iniconfig packaging pluggy py.py pygments pytest safetensors xdist)
# The host's copies of these are used: they may be newer, and NVIDIA's libraries may need that.
host_libraries='/lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so'

fail() {
  echo "$0: $*" >&2
  exit 1
}

# The symbols that the given files take from shared libraries.
imports() {
  nm --dynamic --undefined-only --just-symbols "$@"
  readelf --relocs --wide "$@" | awk '$3 == "R_X86_64_COPY" { print $5 }'
}

# trim NAME USER... -- FLAG...
# Links a small stand-in for the shared libNAME from those objects of its static libraries that the
# users need. It exports all that those objects define, so that TypeIDs stay unique, and so that it
# seldom changes when the users do.
trim() {
  local name=$1 users=() whole
  while shift && [[ $1 != -- ]]; do users+=("$1"); done
  whole=$(grep "/lib$name\.so" libraries) || fail "no program links a shared lib$name"
  comm -12 <(imports "${users[@]}" | cut -d@ -f1 | sort -u) \
    <(nm --dynamic --defined-only --just-symbols "$whole" | cut -d@ -f1 | sort -u) |
    sed 's/^/-u /' >roots
  g++ -fuse-ld=mold -shared -s -o "build/lib/${whole##*/}" -Wl,@roots,-soname,"${whole##*/}" \
    -Wl,--gc-sections,-Bsymbolic-functions,-z,nodelete "${whole%/*}/lib$name"*.a "${@:2}"
}

add_programs() {
  local program
  mkdir -p build/{bin,lib,tests}
  for program in "${programs[@]}"; do
    strip -o "$program" "$build/${program#build/}"
  done
  ldd "${programs[@]}" | awk '$2 == "=>" { print $3 }' | sort -u >libraries
  for program in "${programs[@]}"; do
    # Unlike RUNPATH, RPATH also serves the libraries' own needs. No other process sees it.
    patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$program"
  done
}

add_libraries() {
  local version
  version=$(readelf --version-info "${programs[@]}" | grep -o 'LLVM_[0-9.]*' | sort -u)
  echo "$version { global: *; };" >version-script
  trim MLIR "${programs[@]}" --
  trim LLVM "${programs[@]}" build/lib/libMLIR* -- \
    -Wl,--version-script=version-script,-z,defs -lz -l:libzstd.so.1
  ldd "${programs[@]}" | awk '$3 ~ "^/(usr/)?lib" { print $3 }' | grep -Ev "$host_libraries" |
    sort -u | xargs cp --dereference --target-directory=build/lib
  if ldd -r "${programs[@]}" 2>&1 | grep -E 'undefined symbol|not found' >&2; then
    fail "the packed libraries are incomplete"
  fi
}

add_tests() {
  mkdir -p tests/lit python
  cp -r "$root/tests/lit/Inputs" tests/lit
  cp -r "$root"/tests/{benchmarks,bundle,conftest.py,reference,support} tests
  # Of the tests in Python, only those with a case for a GPU that need no Python package.
  (cd "$root" && grep -rlZE 'mark\.gpu|on_cpu_and_gpu' --include='test_*.py' --exclude-dir=long \
    --exclude-dir=python tests |
    xargs -0 cp --parents --target-directory="$stage")
  cp "$root/pyproject.toml" .
  ln -s tests/bundle/run.py run
  (
    cd "$build"/venv/lib/python*/site-packages
    cp -r "${python_packages[@]}" {execnet,pluggy,pytest}*.dist-info "$stage/python"
  )
}

# All of Fashion-MNIST's test set, and the start of its training set.
add_data() {
  mkdir data
  "$build/venv/bin/python" - "$training_images" <<'END'
import gzip, sys
from pathlib import Path

for file in Path("/usr/share/datasets/fashion-mnist").glob("*.gz"):
    header, size = (16, 28 * 28) if "images" in file.name else (8, 1)
    with gzip.open(file) as source:
        head = source.read(header)
        count = min(int.from_bytes(head[4:8]), int(sys.argv[1]))
        body = source.read(count * size)
    Path("data", file.stem).write_bytes(head[:4] + count.to_bytes(4) + head[8:] + body)
END
}

# A reproducible tar of the given paths, without the two blocks that would end the archive.
members() {
  tar --create --blocking-factor=1 --sort=name --mtime=2020-01-01Z --owner=0 --group=0 \
    --numeric-owner --exclude=__pycache__ --transform='s,^,fleet-bundle/,S' "$@" | head -c -1024
}

# cached NAME PATH...: those members as an xz stream, compressed again only if they have changed.
cached() {
  local stream
  members "${@:2}" >part.tar
  stream=$cache/$1-$(b2sum --length=128 part.tar | cut -d' ' -f1).xz
  if [[ ! -f $stream ]]; then
    echo "Compressing $1" >&2
    rm -f "$cache/$1"-*.xz
    xz --threads=0 --x86 --lzma2=preset=6 <part.tar >part.xz
    mv part.xz "$stream"
  fi
  cat "$stream"
}

mapfile -t programs < <(sed 's,^,build/,' "$root/tests/bundle/programs.txt")
for program in "${programs[@]}"; do
  [[ -x $build/${program#build/} ]] || fail "$build/${program#build/} is missing; build it first"
done
mkdir -p "$cache"
stage=$(mktemp --directory --tmpdir="$cache")
trap 'rm -rf "$stage"' EXIT
cd "$stage"

add_programs
add_libraries
add_tests
add_data
{
  cached llvm build/lib/libLLVM*
  cached mlir build/lib/libMLIR*
  cached libraries --exclude='libLLVM*' --exclude='libMLIR*' build/lib
  cached python python
  cached data data
  # The programs share much code, which a large dictionary finds even at a fast preset.
  { members run pyproject.toml tests "${programs[@]}" && head -c 1024 /dev/zero; } |
    xz --x86 --lzma2=preset=2,dict=32MiB
} >bundle.tar.xz

size=$(stat --format=%s bundle.tar.xz)
((size < limit)) || fail "the bundle has $size bytes, and must have under $limit"
mv bundle.tar.xz "$archive"
echo "$archive: $(numfmt --to=iec-i --format=%.1f "$size")B"
