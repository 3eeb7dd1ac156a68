"""A table of any 64-bit ids on servers, saved and loaded, as a script for Paddle 2 does it.

fleetrun --server_num 2 --worker_num 2 sparse_embedding.py OUTPUT_FOLDER
"""

import sys
from typing import Any

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet

paddle.enable_static()
fleet.init()

ids = paddle.static.data(name="ids", shape=[None, 1], dtype="int64", lod_level=1)
label = paddle.static.data(name="label", shape=[None, 1], dtype="int64")
rows = paddle.static.nn.sparse_embedding(
    input=ids, size=[1024, 8], param_attr=paddle.ParamAttr(name="table")
)
pooled = paddle.static.nn.sequence_pool(input=rows, pool_type="sum")
hidden = paddle.static.nn.fc(x=pooled, size=16, activation="tanh")
prediction = paddle.static.nn.fc(x=hidden, size=2, activation="softmax")
cost = paddle.nn.functional.cross_entropy(
    input=prediction, label=label, reduction="none", use_softmax=False
)
loss = paddle.mean(cost)

strategy = fleet.DistributedStrategy()
strategy.a_sync = True
strategy.a_sync_configs = {"launch_barrier": False}
optimizer = paddle.optimizer.Adam(learning_rate=0.02, lazy_mode=True)
fleet.distributed_optimizer(optimizer, strategy).minimize(loss)


def batch(seed: int) -> dict[str, Any]:
    """Lists of large ids, whose last digits are all odd or all even."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, (32, 1))
    lists = [10**15 + 2 * random.integers(0, 20, random.integers(1, 6)) + odd for odd in labels]
    return {"ids": lists, "label": labels}


if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    fleet.init_worker()
    test_program = paddle.static.default_main_program().clone(for_test=True)

    def train_and_test(name: str, steps: int) -> None:
        for step in range(steps):
            exe.run(
                paddle.static.default_main_program(), feed=batch(2 * step + fleet.worker_index())
            )
        fleet.barrier_worker()
        print(f"{name}: {exe.run(test_program, feed=batch(1000), fetch_list=[loss])[0]:.8f}")
        fleet.barrier_worker()

    train_and_test("saved", 20)
    fleet.save(dirname=sys.argv[1])
    fleet.save(dirname=sys.argv[1], feed=[ids], fetch=[prediction])
    fleet.barrier_worker()
    train_and_test("trained further", 20)
    fleet.load_model(path=sys.argv[1], mode=0)
    train_and_test("loaded", 0)
    fleet.stop_worker()
