"""NVIDIA's assembler takes every kernel of every model."""

import os
import re
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, TRAIN, embedding, every_model, model_flags, read, strategy, succeed

PTXAS = re.search(r"^FLEET_PTXAS:FILEPATH=(/.*)$", read(BUILD / "CMakeCache.txt"), re.MULTILINE)
HASH_LENGTH = 32  # An entry of the kernel cache starts with a hash.


def kernels_of(*flags):
    """Compiles a program for the GPU, and returns the PTX of all kernels so far."""
    succeed(TRAIN, *flags, "--device", "GPU", "--emit_plan", "plan", FLEET_CACHE_DIR="cache")
    entries = [file.read_bytes()[HASH_LENGTH:] for file in Path("cache").iterdir()]
    return [code.decode() for code in entries if b".target sm_" in code]


def spills(code, architecture):
    """Assembles a kernel, and returns the bytes that it spills."""
    command = [PTXAS[1], "-v", "--warning-as-error", "-arch", architecture, "-o", os.devnull, "-"]
    result = subprocess.run(command, input=code, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return sum(map(int, re.findall(r"(\d+) bytes spill stores", result.stderr)))


def assemble(kernels, functions=()):
    """`functions` are those that the driver itself provides."""
    if not PTXAS:
        pytest.skip("this build has no CUDA, and so no ptxas")
    called = {name for code in kernels for name in re.findall(r"\.func\s+(\S+)", code)}
    assert called == set(functions)
    for architecture in ("sm_80", "sm_90"):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            spilt = list(pool.map(spills, kernels, [architecture] * len(kernels)))
        print(f"{architecture}: {len(kernels)} kernels, {sum(spilt)} bytes spilt")
        if any(spilt):
            sizes = sorted(filter(None, spilt))
            warnings.warn(f"kernels for {architecture} spill {sizes} bytes", stacklevel=1)


@pytest.mark.parametrize("model", every_model())
def test_a_models_kernels_assemble_and_use_wide_accesses(model):
    for text in ("", "amp: true", "amp: true amp_configs { dtype: 'float16' }"):
        kernels = kernels_of(*model_flags(model), *strategy(text))
    assert any("ld.global.v4.b32" in code and "st.global.v4.b32" in code for code in kernels)
    assemble(kernels)


def test_the_built_in_kernels_assemble():
    assemble([read(BUILD / "generated/runtime/cuda/kernels.ptx")], ["cudaGraphSetConditional"])


def test_gathers_scatters_and_powers_assemble():
    decay = ["--learning_rate_decay_method", "exponential"]
    assemble(kernels_of(*embedding(dropout=0.5), *decay))
