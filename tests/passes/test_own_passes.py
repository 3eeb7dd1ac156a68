"""The meta-optimizer in examples/ works in a program and in fleet-opt."""

from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, OPT, SERVERS, refusal, succeed, train

PLUGIN = f"--load-pass-plugin={BUILD / 'examples' / 'libsign_gradients.so'}"
MINIMIZE = "--fleet-minimize=strategy=strategy trainers=2 servers=2"


@pytest.fixture(autouse=True)
def strategy(isolate):
    Path("strategy").write_text('passes { after_autodiff: "sign-gradients" }')


def test_a_program_registers_a_pass():
    assert succeed(BUILD / "examples" / "train_with_signs") == "-0.5 0.5\n"


def test_fleet_opt_loads_a_pass(smooth, smooth_program):
    succeed(OPT, PLUGIN, smooth_program, MINIMIZE, "-o", "roles.mlir")
    after = train(*smooth, "--program", "roles.mlir", mode=SERVERS, steps=1)
    for name, before in train(*smooth, steps=0).items():
        np.testing.assert_allclose(np.abs(after[name] - before), 0.01, atol=1e-6)


def test_a_pass_that_is_not_registered_is_named(smooth_program):
    assert "'sign-gradients' does not refer to a registered pass" in refusal(
        OPT, smooth_program, MINIMIZE
    )
