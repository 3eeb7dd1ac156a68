"""Sums and maxima of integers are exact, in one process and over the trainers of a job."""

from pathlib import Path

import numpy as np
import pytest
from harness import on_cpu_and_gpu, train, write_idx

SAMPLES = 12
# No float holds these, nor the low digits of their sums.
SCALES = {"i32": 2**24 + 1, "i64": 2**52 + 1}

RESULT = """
    %{name} = fleet.reduce {kind} %x_{type} dims [0] : tensor<?x3x{type}> -> tensor<3x{type}>
    fleet.write @{name}, %{name} : tensor<3x{type}>"""
TERMS = """
    %scale_{type} = fleet.constant -{scale}.0 : tensor<{type}>
    %small_{type} = fleet.cast %small : tensor<?x3xf32> -> tensor<?x3x{type}>
    %x_{type} = fleet.mul %small_{type}, %scale_{type} : tensor<?x3x{type}>, tensor<{type}>"""
ZEROS = """
    %{name} = fleet.constant 0.0 : tensor<3x{type}>
    fleet.write @{name}, %{name} : tensor<3x{type}>"""
PROGRAM = """
module attributes {{fleet.reader = "idx", fleet.version = 1 : i64}} {{
  fleet.var parameter @w : tensor<3xf32>
  {variables}
  fleet.func @startup {{
    %w = fleet.constant 0.0 : tensor<3xf32>
    fleet.write @w, %w : tensor<3xf32>{zeros}
  }}
  fleet.func @main {{
    %pixel = fleet.feed "pixel" : tensor<?x1x28x28xf32>
    %label = fleet.feed "label" : tensor<?x1xi64>
    %labels = fleet.reshape %label : tensor<?x1xi64> -> tensor<?xi64>
    %rows = fleet.expand %labels dims [0] : tensor<?xi64> -> tensor<?x3xi64>
    %columns = fleet.iota dim 1 : tensor<?x3xi64>
    %both = fleet.add %rows, %columns : tensor<?x3xi64>
    %small = fleet.cast %both : tensor<?x3xi64> -> tensor<?x3xf32>{terms}{results}
    %w = fleet.read @w : tensor<3xf32>
    %spread = fleet.expand %w dims [1] : tensor<3xf32> -> tensor<?x3xf32>
    %weighted = fleet.mul %spread, %small : tensor<?x3xf32>
    %loss = fleet.reduce sum %weighted dims [0, 1] : tensor<?x3xf32> -> tensor<f32>
    fleet.minimize %loss with {{optimizer = {{kind = "sgd"}},
                               schedule = {{kind = "constant", rate = 1.0}}}}
  }}
}}
"""


@pytest.mark.parametrize(("mode", "devices"), [((1, 0), 1), ((3, 0), 1), ((2, 0), 2), ((2, 1), 1)])
@on_cpu_and_gpu
def test_a_job_reduces_integers_exactly(mode, devices):
    results = [
        {"name": f"{kind}_{type}", "kind": kind, "type": type}
        for type in SCALES
        for kind in ("sum", "max")
    ]
    text = PROGRAM.format(
        variables="\n".join(
            "fleet.var buffer @{name} : tensor<3x{type}>".format(**each) for each in results
        ),
        zeros="".join(ZEROS.format(**each) for each in results),
        terms="".join(TERMS.format(type=type, scale=scale) for type, scale in SCALES.items()),
        results="".join(RESULT.format(**each) for each in results),
    )
    Path("program.mlir").write_text(text)
    labels = [9, 3, 7, 2, 8, 5, 5, 6, 4, 9, 1, 4]
    flags = ["--program", "program.mlir", "--data_path", write_idx("data", SAMPLES, labels=labels)]
    model = train(*flags, "--gpus", devices, mode=mode, batch=SAMPLES // devices, steps=1)

    small = np.add.outer(labels, np.arange(3))
    for type, scale in SCALES.items():
        assert model[f"sum_{type}"].tolist() == (small * -scale).sum(0).tolist()
        assert model[f"max_{type}"].tolist() == (small * -scale).max(0).tolist()
    # The floats of the gradient may share a collective with the integers.
    assert model["w"].tolist() == (-small).sum(0).tolist()
