#!/usr/bin/env bash
# Packs the GPU bundle and completes its run on the CPU, in a root that has only Debian's Python,
# numpy and basic commands. Arguments go to the run, as do GTEST_FILTER and PYTEST_ADDOPTS.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ((EUID != 0)) || ! unshare --mount chroot / true; then
  echo "$0: skipped, since a clean root needs the right to mount and to chroot"
  exit 0
fi

declare -A packages
# Adds an installed package, and the first choice of each of its dependencies.
add() {
  local needs need
  [[ ! -v packages[$1] ]] || return 0
  needs=$(dpkg-query --show --showformat='${Pre-Depends},${Depends}' "$1")
  packages[$1]=1
  for need in $(tr , '\n' <<<"$needs" | grep -oP '^ ?\K[a-z0-9.+-]+'); do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$need") == installed ]]; then
      add "$need"
    fi
  done 2>/dev/null
}
for package in coreutils dash libstdc++6 python3-numpy tar util-linux xz-utils; do
  add "$package"
done

root=$(mktemp --directory)
trap 'rm -rf --one-file-system "$root"' EXIT
mkdir -p "$root"/{dev,etc,proc,sys,tmp,usr/{bin,lib,lib64,sbin}}
ln -s usr/{bin,lib,lib64,sbin} "$root"
dpkg-query --listfiles "${!packages[@]}" | grep -E '^/(usr/)?(s?bin|lib|lib64)/' |
  sed -E 's,^/(usr/)?,usr/,' | sort -u |
  tar --create --directory=/ --no-recursion --ignore-failed-read --files-from=- |
  tar --extract --directory="$root"
# What the packages' scripts would have set up.
printf '/usr/lib/x86_64-linux-gnu/%s\n' blas lapack >"$root/etc/ld.so.conf"
ldconfig -r "$root"
echo "127.0.0.1 localhost $HOSTNAME" >"$root/etc/hosts"

tools/gpu-bundle.sh "$root/bundle.tar.xz"
(($(stat --format=%s "$root/bundle.tar.xz") < 55 << 20))

inside() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  unshare --mount sh -ec 'for each in dev proc sys; do mount --rbind "/$each" "$0/$each"; done
    exec chroot "$0" env --ignore-environment PATH=/usr/bin "$@"' "$root" "$@"
}
inside tar --extract --file=bundle.tar.xz
if ! inside "GTEST_FILTER=${GTEST_FILTER:-*}" "PYTEST_ADDOPTS=${PYTEST_ADDOPTS:-}" \
  fleet-bundle/run --device CPU --out report "$@"; then
  cat "$root/report/log.txt"
  exit 1
fi
