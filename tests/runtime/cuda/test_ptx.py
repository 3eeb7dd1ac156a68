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


XL_TENSORS = 600
ROLES = """
module attributes {{fleet.loss = "loss"}} {{
  fleet.group @trainers size 1
  fleet.role @trainer of @trainers ranks 0 to 1 {{
    {variables}
    fleet.func @startup {{
      %zero = fleet.constant 0.0 : tensor<f32>
      fleet.write @w1, %zero : tensor<f32>
    }}
    fleet.func @main {{
      {main}
      fleet.name "loss" = %sum{last} : tensor<f32>
    }}
  }}
}}
"""


def test_a_kernel_with_an_operand_for_each_tensor_of_gpt2_xl_assembles():
    # AMP's check for an overflow, like a global norm, adds up one number for each parameter.
    lines = ['%x = fleet.feed "x" : tensor<?xf32>']
    lines += ["%sum0 = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>"]
    for n in range(1, XL_TENSORS + 1):
        lines += [f"%w{n} = fleet.read @w{n} : tensor<f32>"]
        lines += [f"%sum{n} = fleet.add %sum{n - 1}, %w{n} : tensor<f32>"]
    variables = [f"fleet.var buffer @w{n} : tensor<f32>" for n in range(1, XL_TENSORS + 1)]
    Path("roles.mlir").write_text(
        ROLES.format(variables="\n".join(variables), main="\n".join(lines), last=XL_TENSORS)
    )
    kernels = kernels_of("--program", "roles.mlir", "--use_fake_data")
    widest = max(kernels, key=len)
    assert widest.count(".param .u64") > XL_TENSORS
    assemble([widest])
