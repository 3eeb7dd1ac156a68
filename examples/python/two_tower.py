"""Retrieval with two towers, in which each user's negatives are the other items of the batch.

fleetrun --nproc_per_node 3 two_tower.py OUTPUT_FOLDER
fleetrun --server_num 2 --worker_num 2 two_tower.py OUTPUT_FOLDER

The model is written for one process. In a job, a user meets the items of all trainers.
"""

import sys
from typing import Any

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import nn
from fleet.nn import functional

USERS, ITEMS, WIDTH, BATCH, STEPS = 200, 50, 16, 32, 40


class Tower(nn.Layer):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.table = nn.Embedding(count, WIDTH, sparse=True)
        self.project = nn.Linear(WIDTH, WIDTH)

    def forward(self, ids: Any) -> Any:
        return functional.normalize(self.project(self.table(ids)), axis=1)


def in_batch_loss(user: Any, item: Any) -> Any:
    sharpness = paddle.create_parameter(
        [1], "float32", default_initializer=nn.initializer.Constant(4.0)
    )
    scores = sharpness * paddle.matmul(Tower(USERS)(user), Tower(ITEMS)(item), transpose_y=True)
    places = paddle.arange(paddle.shape(item)[0])
    # An item that two users of the batch have chosen is a negative for neither.
    is_twin = (item[:, None] == item[None, :]) & (places[:, None] != places[None, :])
    return functional.cross_entropy(paddle.where(is_twin, -1e4, scores), places)


def share_of_batch(step: int) -> dict[str, Any]:
    """This trainer's users, each with the one item that the user likes."""
    users = np.random.default_rng(step).integers(0, USERS, BATCH)
    own = np.array_split(users, fleet.worker_num())[fleet.worker_index()]
    return {"user": own, "item": own % ITEMS}


paddle.enable_static()
fleet.init()
loss = in_batch_loss(
    paddle.static.data("user", [None], "int64"), paddle.static.data("item", [None], "int64")
)
fleet.distributed_optimizer(paddle.optimizer.SGD(0.2)).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    fleet.init_worker()
    for step in range(STEPS):
        (value,) = exe.run(feed=share_of_batch(step), fetch_list=[loss])
        print(f"step {step}: loss {value:.6f}")
    fleet.save_persistables(exe, sys.argv[1])
    fleet.stop_worker()
