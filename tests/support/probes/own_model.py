"""A user's own classifier of the rows in train.csv, in each of the ways that Python can train it.

    own_model.py CALLER [epochs=N] [OPTION=VALUE ...]

The callers are `steps` (the script's own loop), `loop`, `dataset` and `plan`. With `batches=N,M`,
the trainers keep only so many batches. With `first=test` or `first=steps`, `loop` does that
before it trains. own_model_probe.cpp is this script's twin in C++.
"""

import os
import signal
import sys

import numpy as np

import fleet
from fleet import static
from fleet.fluid import layers

caller = sys.argv[1]
pairs = (word.split("=") for word in sys.argv[2:])
options = {name: int(value) if value.isdigit() else value for name, value in pairs}
epochs = options.pop("epochs", 3)
counts = options.pop("batches", None)
last_step = options.pop("sigterm_at", None)
strategy = fleet.DistributedStrategy()
if "strategy" in options:
    strategy.load_from_prototxt(options.pop("strategy"))
first = options.pop("first", None)
of_executor = {name: options.pop(name, None) for name in ("dump_ir", "profile")}

fleet.init()
rank, trainers = fleet.worker_index(), fleet.worker_num()
x = static.data("x", [None, 4])
label = static.data("label", [None, 1], "int64")
scores = static.nn.fc(static.nn.fc(x, 16, activation="tanh"), 3)
loss = layers.mean(layers.softmax_with_cross_entropy(scores, label))
program = static.default_main_program()
program.add_measure("accuracy", "mean", [layers.accuracy(scores, label)])
program.set_output(scores)
program.set_reader("values")
optimizer = fleet.optimizer.Momentum(0.1, 0.9)

if caller == "plan":
    optimizer.minimize_locally(loss)
    plan = fleet.compile(program, trainers=trainers, servers=fleet.server_num())
    data = {"data_path": "train.csv", "test_data_path": "test.csv", "no_random": True}
    length = {"batch_size": 8 // trainers, "pass_num": epochs}
    plan.run(**data, **length, **options, with_test=True, save_dir="model")
    sys.exit()

fleet.distributed_optimizer(optimizer, strategy).minimize(loss)
if fleet.is_first_worker():
    program.save("before.mlir")
loop = fleet.TrainingLoop(**options)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()
executor = static.Executor(fleet.CPUPlace(), **of_executor)
executor.run(fleet.startup_program)
fleet.init_worker()


def feed_of(rows):
    return {"x": rows[:, :4], "label": rows[:, 4:].astype("int64")}


def dataset_of(file):
    dataset = fleet.distributed.QueueDataset()
    dataset.init(batch_size=8 // trainers, use_var=[x, label])
    dataset.set_format(fleet.distributed.TextFormat.Values)
    dataset.set_filelist([file])
    return dataset


class Batches:
    """This trainer's part of each batch. The process gets SIGTERM when it reads a certain one."""

    read = 0

    def __iter__(self):
        for rows in parts:
            self.read += 1
            if self.read == last_step and rank == 0:
                os.kill(os.getpid(), signal.SIGTERM)
            yield feed_of(rows)


parts = np.loadtxt("train.csv", delimiter=",").reshape(-1, trainers, 8 // trainers, 5)[:, rank]
if counts:
    parts = parts[: int(counts.split(",")[rank])]
if caller == "steps":
    for _ in range(epochs):
        for feed in Batches():
            executor.run(program, feed)
elif caller == "loop":
    tests = [feed_of(np.loadtxt("test.csv", delimiter=","))]
    if first == "test":
        print("baseline:", loop.test(executor, program, tests)["loss"])
    if first == "steps":
        loop.restore()
        for rows in parts[: rank + 1]:
            executor.run(program, feed_of(rows))
    loop.fit(executor, program, Batches(), epochs, test_data=tests)
else:
    np.savetxt(f"part{rank}.csv", parts.reshape(-1, 5), "%.9g", ",")
    rows, tests = dataset_of(f"part{rank}.csv"), dataset_of("test.csv")
    for _ in range(epochs):
        executor.train_from_dataset(program, rows, loop=loop, test_dataset=tests)
fleet.save_persistables(executor, "model")
if fleet.is_first_worker():
    program.save("after.mlir")
fleet.stop_worker()
