"""DLRM (Naumov et al., 2019) on made-up clicks, with Adagrad for the tables and Adam for the rest.

python dlrm.py OUTPUT_FOLDER
fleetrun --nproc_per_node 2 dlrm.py OUTPUT_FOLDER
fleetrun --server_num 2 --worker_num 2 dlrm.py OUTPUT_FOLDER
"""

import sys
from typing import Any

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import nn, static

NUMBERS, FIELDS, ROWS, WIDTH = 13, 4, 50, 8
BATCH, STEPS = 64, 80


class Dlrm(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.tables = nn.LayerList([nn.Embedding(ROWS, WIDTH, sparse=True) for _ in range(FIELDS)])
        self.bottom = nn.Sequential(nn.Linear(NUMBERS, 16), nn.Tanh(), nn.Linear(16, WIDTH))
        pairs = (FIELDS + 1) * FIELDS // 2
        self.top = nn.Sequential(nn.Linear(WIDTH + pairs, 16), nn.Tanh(), nn.Linear(16, 1))

    def forward(self, numbers: static.Variable, ids: static.Variable) -> static.Variable:
        dense = self.bottom(numbers)
        rows = [table(ids[:, field]) for field, table in enumerate(self.tables)]
        vectors = paddle.stack([dense, *rows], axis=1)
        # The product of each two vectors of a sample, of which those below the diagonal count.
        products = paddle.matmul(vectors, vectors, transpose_y=True)
        pairs = [products[:, row, :row] for row in range(1, FIELDS + 1)]
        logits: static.Variable = self.top(paddle.concat([dense, *pairs], axis=1))
        return logits


def batch(step: int) -> dict[str, Any]:
    """This trainer's part of a batch. A click is likely if the first two ids are both even."""
    random = np.random.default_rng(step)
    numbers, ids = random.normal(size=(BATCH, NUMBERS)), random.integers(0, ROWS, (BATCH, FIELDS))
    clicks = numbers[:, :1] + 2 * (ids[:, :2] % 2 == 0).all(axis=1, keepdims=True) > 0.5
    own = np.array_split(np.arange(BATCH), fleet.worker_num())[fleet.worker_index()]
    return {"numbers": numbers[own], "ids": ids[own], "clicks": clicks[own].astype("float32")}


paddle.enable_static()
fleet.init()

model = Dlrm()
logits = model(static.data("numbers", [None, NUMBERS]), static.data("ids", [None, FIELDS], "int64"))
loss = nn.functional.binary_cross_entropy_with_logits(logits, static.data("clicks", [None, 1]))

layers = [*model.bottom.parameters(), *model.top.parameters()]
for optimizer in (
    paddle.optimizer.Adam(0.02, epsilon=1e-4, parameters=layers),
    paddle.optimizer.Adagrad(
        0.1, parameters=model.tables.parameters(), initial_accumulator_value=1e-4
    ),
):
    fleet.distributed_optimizer(optimizer).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe = static.Executor(paddle.CPUPlace())
    exe.run(static.default_startup_program())
    fleet.init_worker()
    for step in range(STEPS):
        (value,) = exe.run(feed=batch(step), fetch_list=[loss])
        print(f"step {step}: loss {value:.4f}")
    fleet.save_persistables(exe, sys.argv[1])
    fleet.stop_worker()
