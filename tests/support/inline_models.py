"""Trains a model that a test writes in Python, under any strategy and in any job."""

import re
import sys
from pathlib import Path

from harness import launcher, succeed, weights

# `model(x)` goes in the middle, and gives each sample's logits. The arguments are the strategy and
# the number of steps.
SCRIPT = """
import ast
import sys
import numpy as np
import fleet
from fleet.fluid import layers
from fleet.nn import functional
fleet.init()
{model}
x, label = fleet.static.data("x", [None, 4, 6]), fleet.static.data("label", [None, 1], "int64")
loss = functional.cross_entropy(model(x), label)
strategy = fleet.DistributedStrategy()
for name, value in ast.literal_eval(sys.argv[1]).items():
    setattr(strategy, name, value)
fleet.distributed_optimizer(fleet.optimizer.Momentum(0.1), strategy).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()
executor = fleet.static.Executor(fleet.CPUPlace(1))
executor.run(fleet.startup_program)
samples, labels = np.random.default_rng(0).normal(size=(6, 4, 6)), np.arange(6)[:, None] % 5
own = np.array_split(np.arange(6), fleet.replica_num())[fleet.replica_index()]
for step in range(int(sys.argv[2])):
    executor.run(feed={{"x": samples[own], "label": labels[own]}})
fleet.save_persistables(executor, "model")
if fleet.is_first_worker():
    open("program.mlir", "w").write(str(fleet.main_program))
"""


def tensor(degree):
    return {"tensor_parallel": True, "tensor_parallel_configs": {"tensor_parallel_degree": degree}}


def command(model, strategy, mode, steps=3):
    Path("train.py").write_text(SCRIPT.format(model=model))
    return [*(launcher(mode) or [sys.executable]), "train.py", repr(strategy), steps]


def trained(model, strategy, mode=(1, 0), steps=3):
    succeed(*command(model, strategy, mode, steps))
    return weights()


def divided_parameters():
    return set(re.findall(r"parameter @(\S+).*fleet.cuts", Path("program.mlir").read_text()))
