"""Trains a small layer beside frozen weights under stage 3, and reports what a test compares.

frozen_parameters.py OUTPUT_FOLDER [FOLDER_TO_LOAD]
"""

import sys

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import static

BATCH, WIDTH = 12, 15
TYPES = ("bfloat16", "bfloat16", "float16", "float32")
folder = sys.argv[1]
fleet.init()

hidden = static.data("x", [None, WIDTH])
frozen = []
for dtype in TYPES:
    attr = paddle.ParamAttr(initializer=paddle.nn.initializer.Normal(0, 0.3), trainable=False)
    frozen.append(static.create_parameter([WIDTH, WIDTH], dtype, attr=attr))
    hidden = paddle.tanh(hidden @ frozen[-1].astype("float32") + static.nn.fc(hidden, 1))
frozen.append(static.create_global_var([WIDTH], 2, "uint8"))
loss = paddle.mean((hidden * frozen[-1].astype("float32") - 1) ** 2)
test = static.default_main_program().clone(for_test=True)

strategy = fleet.DistributedStrategy()
if fleet.worker_num() > 1:
    strategy.sharding = True
    strategy.sharding_configs = {"sharding_degree": fleet.worker_num(), "stage": 3}
fleet.distributed_optimizer(paddle.optimizer.Momentum(0.1), strategy).minimize(loss)
executor = static.Executor(paddle.CPUPlace(1))
executor.run(static.default_startup_program())
fleet.init_worker()
checkpoints = fleet.Checkpoints(f"{folder}_checkpoints")
x = np.random.default_rng(0).normal(size=(BATCH, WIDTH))


def train():
    for _ in range(3):
        executor.run(feed={"x": np.array_split(x, fleet.worker_num())[fleet.worker_index()]})


def report(name):
    whole = static.Executor(paddle.CPUPlace(1), scope=fleet.whole_model())
    print(f"{name}: {whole.run(test, {'x': x}, [loss])[0]:.7f}")


def spoil():
    for each in frozen:
        stored = static.global_scope().find_var(each.name)
        stored.set(np.zeros_like(np.array(stored)))


held = sum(np.array(static.global_scope().find_var(each.name)).size for each in frozen)
print(f"share: {held / sum(np.prod(each.shape) for each in frozen)}")
if len(sys.argv) > 2:
    fleet.load_persistables(executor, sys.argv[2])
report("first")
train()
report("trained")
fleet.save_persistables(executor, folder)
checkpoints.save(3)
checkpoints.wait()
fleet.barrier_worker()
spoil()
train()
report("changed")
fleet.load_persistables(executor, folder)
report("loaded")
spoil()
checkpoints.restore()
report("restored")
fleet.stop_worker()
