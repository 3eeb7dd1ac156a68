"""Kernels run wherever in the address space they are loaded."""

import sys

import pytest
from harness import succeed

# Some kernels fill the gaps beside the libraries, and the others lie beyond the arrays. The
# schedule calls the C library's powf.
SCRIPT = """
import sys
import fleet
import numpy as np
from fleet import static
from fleet.fluid import layers

untouched = [np.empty(2**30, "uint8") for _ in range(int(sys.argv[1]))]
x, y = static.data("x", [None, 6, 8, 8]), static.data("y", [None, 1], "int64")
loss = layers.mean(layers.softmax_with_cross_entropy(layers.fc(eval(sys.argv[2]), 10), y))
fleet.optimizer.Momentum(fleet.optimizer.lr.exponential_decay(0.01, 9, 0.5)).minimize(loss)
executor = static.Executor(fleet.CPUPlace())
executor.run(static.default_startup_program())
feed = {"x": np.random.default_rng(0).random((8, 6, 8, 8)), "y": np.ones((8, 1), "int64")}
for _ in range(2):
    print(executor.run(feed=feed, fetch_list=[loss])[0].item())
"""


@pytest.mark.parametrize("hidden", ["x", "layers.fc(x, 16) ** 3.0", "layers.conv2d(x, 4, 3)"])
def test_a_process_that_has_mapped_8_gib_trains_as_any_other(hidden):
    first, second = map(float, succeed(sys.executable, "-c", SCRIPT, 8, hidden).split())
    assert second < first
    assert succeed(sys.executable, "-c", SCRIPT, 0, hidden).split() == [str(first), str(second)]
