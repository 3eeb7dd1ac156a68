"""Prints a Markdown list of what the machine has. Libraries are found as Fleet finds them."""

import ctypes
import importlib.metadata
import os
import platform
import shutil
import subprocess
from pathlib import Path

# Each library's function that returns its version or, if marked, writes it to an int.
LIBRARIES = {
    "libcuda.so.1": ("cuDriverGetVersion", True),
    "libcublasLt.so.13": ("cublasLtGetVersion", False),
    "libcudnn.so.9": ("cudnnGetVersion", False),
    "libnccl.so.2": ("ncclGetVersion", True),
}


def library(name: str) -> str:
    symbol, writes = LIBRARIES[name]
    try:
        function = ctypes.CDLL(name)[symbol]
    except (OSError, AttributeError) as error:
        return f"absent ({error})"
    version = ctypes.c_int()
    returned = function(ctypes.byref(version)) if writes else function()
    paths = (
        word for word in Path("/proc/self/maps").read_text().split() if f"/{name[:-2]}" in word
    )
    return f"{version.value if writes else returned}, {next(paths, name)}"


def gpus() -> str:
    if not shutil.which("nvidia-smi"):
        return "no nvidia-smi"
    query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    output = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return "; ".join(output.splitlines())


def main() -> None:
    print(f"- GPU, memory, driver: {gpus()}")
    print(f"- Host: {platform.platform()}, {len(os.sched_getaffinity(0))} cores")
    print(f"- Python: {platform.python_version()}")
    try:
        print(f"- PyTorch: {importlib.metadata.version('torch')}")
    except importlib.metadata.PackageNotFoundError:
        print("- PyTorch: absent")
    for name in LIBRARIES:
        print(f"- {name}: {library(name)}")


if __name__ == "__main__":
    main()
