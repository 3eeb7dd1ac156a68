"""One role of the CTR model under Paddle's asynchronous parameter server. fleetrun starts it.

It reports as fleet-train does, and leaves files in the current folder. There is no synchronous
mode, since Paddle 2.6.2 crashes in it: send_barrier calls a communicator that was never made.
"""

import itertools
import socket
import sys
import time
from pathlib import Path
from typing import Any

import criteo
import numpy as np
import paddle
from paddle import nn, static
from paddle.distributed import fleet

TABLE = "table"
SHARDS = 2  # Each is a task in every request, so the default of 1000 is many times slower.
FIRST_ID = 1  # Paddle's reader drops the id 0.


class Model:
    """Builds the network in the default program."""

    def __init__(self) -> None:
        self.inputs = [
            static.data("label", [-1, 1], "int64"),
            static.data("dense", [-1, criteo.INTEGERS], "float32"),
            # One slot for all the categories is faster than the usual slot for each.
            static.data("ids", [-1, 1], "int64", lod_level=1),
        ]
        label, dense, ids = self.inputs
        uniform = nn.initializer.Uniform(-criteo.EMBEDDING_RANGE, criteo.EMBEDDING_RANGE)
        embeddings = static.nn.sparse_embedding(
            ids,
            [criteo.TABLE_ROWS, criteo.EMBEDDING_SIZE],
            param_attr=paddle.ParamAttr(TABLE, uniform),
        )
        flat = paddle.reshape(embeddings, [-1, criteo.CATEGORIES * criteo.EMBEDDING_SIZE])
        layers = []
        for inputs, outputs in itertools.pairwise(criteo.WIDTHS):
            normal = nn.initializer.Normal(std=inputs**-0.5)
            layers += [nn.Linear(inputs, outputs, paddle.ParamAttr(initializer=normal)), nn.ReLU()]
        self.logits = nn.Sequential(*layers[:-1])(paddle.concat([flat, dense], 1))
        self.loss = nn.functional.cross_entropy(self.logits, label)


def strategy() -> Any:
    result = fleet.DistributedStrategy()
    result.a_sync = True
    result.sparse_table_configs = {TABLE: {f"table_parameters.{TABLE}.shard_num": SHARDS}}
    return result


def load(rows: criteo.Rows, model: Model, batch_size: int, threads: int) -> Any:
    """The rows as a dataset in Paddle's memory, by way of MultiSlot text."""
    path = Path("slots.txt")
    slots = ["1 %d", str(criteo.INTEGERS), *["%.7g"] * criteo.INTEGERS]
    slots += [str(criteo.CATEGORIES), *["%d"] * criteo.CATEGORIES]
    np.savetxt(
        path, np.column_stack([rows.labels, rows.dense, rows.ids + FIRST_ID]), " ".join(slots)
    )
    dataset = paddle.distributed.InMemoryDataset()
    dataset.init(batch_size=batch_size, thread_num=threads, use_var=model.inputs)
    dataset.set_filelist([str(path)])
    dataset.load_into_memory()
    path.unlink()
    return dataset


def test_auc(rows: criteo.Rows, model: Model, executor: Any) -> float:
    program = static.default_main_program()
    # Saving is the public way to fetch the server's dense parameters.
    fleet.save_dense_params(executor, "dense", static.global_scope(), program)
    feed = {"dense": rows.dense, "ids": rows.ids.reshape(-1, 1) + FIRST_ID}
    forward = program._prune_with_input(list(feed), [model.logits])
    (logits,) = executor.run(forward, feed, [model.logits.name])
    return criteo.auc(rows.labels, logits[:, 1] - logits[:, 0])


def require_loopback() -> None:
    """Besides the server, Paddle's trainer listens too, on whatever address the host's name has."""
    try:
        address = socket.gethostbyname(socket.gethostname())
    except OSError:
        address = "every address"
    if address != "127.0.0.1":
        sys.exit(
            f"Paddle's trainer would listen on {address}, not on 127.0.0.1. Run the benchmark in a "
            "shell from `unshare --map-root-user --uts`, after `hostname localhost` there."
        )


def main() -> None:
    args = criteo.argument_parser(__doc__).parse_args()
    require_loopback()

    paddle.enable_static()
    paddle.seed(args.seed)
    fleet.init()
    model = Model()
    adam = paddle.optimizer.Adam(criteo.LEARNING_RATE, lazy_mode=True)
    fleet.distributed_optimizer(adam, strategy()).minimize(model.loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return

    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    fleet.init_worker()
    rows = criteo.training_rows(args)
    warm_up, timed = np.split(np.arange(len(rows)), [criteo.WARM_UP_STEPS * args.batch_size])
    for places in (warm_up, timed):
        dataset = load(rows.take(places), model, args.batch_size, args.threads)
        begin = time.perf_counter()
        executor.train_from_dataset(static.default_main_program(), dataset)
        seconds = time.perf_counter() - begin
    summary = {
        "ms_per_step": 1000 * seconds * args.batch_size / len(timed),
        "examples_per_s": len(timed) / seconds,
    }
    if args.with_test:
        summary["test_auc"] = test_auc(criteo.read(args.test_data_path), model, executor)
    criteo.report(args.metrics, summary)
    fleet.stop_worker()


if __name__ == "__main__":
    main()
