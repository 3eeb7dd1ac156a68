#!/usr/bin/env bash
# Makes a Python environment that holds the given requirements, unless it is up to date.
set -euo pipefail

if (($# != 2)); then
  echo "usage: $0 FOLDER REQUIREMENTS" >&2
  exit 2
fi
folder=$1
requirements=$2

cmp --silent "$requirements" "$folder/requirements.txt" && exit 0
python3 -m venv "$folder"
"$folder/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
cp "$requirements" "$folder/requirements.txt"
