"""Trains a small model in any job, and saves it in `model`.

training_scenarios.py SCENARIO STRATEGY_AS_JSON [UPDATES]
"""

import json
import sys

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import fluid, static

BATCH, ROWS = 12, 20


def parameters(*prefixes):
    program = static.default_main_program()
    return [each for each in program.all_parameters() if each.name.startswith(prefixes)]


def dense(x, size, name):
    return static.nn.fc(x, size, name=name, activation="tanh")


def regression(x):
    return paddle.mean((static.nn.fc(x, 1, name="last") - 1) ** 2)


def groups(x, ids, distributed):
    """Four optimizers of one loss, and a moving average."""
    rows = static.nn.embedding(ids, [ROWS, 4], is_sparse=True, param_attr="rows")
    hidden = dense(paddle.concat([x, paddle.reshape(rows, [-1, 4])], 1), 8, "first")
    loss = regression(dense(hidden, 8, "second"))
    clip = paddle.nn.ClipGradByGlobalNorm(0.1)
    own = [
        {"params": parameters("first.w"), "learning_rate": 2, "weight_decay": 0.5},
        {"params": parameters("first.b"), "beta1": 0.5},
    ]
    for optimizer in (
        paddle.optimizer.AdamW(0.01, epsilon=1e-3, parameters=own, grad_clip=clip),
        fluid.optimizer.Ftrl(0.1, l1=1e-4, l2=0.1, parameter_list=["rows"]),
        paddle.optimizer.Lamb(0.01, epsilon=1e-3, parameters=parameters("second")),
        paddle.optimizer.Adamax(0.01, epsilon=1e-3, parameters=parameters("last")),
    ):
        distributed(optimizer).minimize(loss)
    average = static.ExponentialMovingAverage(0.5)
    average.update()
    return average


def hashed(x, ids, distributed):
    """A hash table with an optimizer of its own, and a rate that the program computes."""
    rows = static.nn.sparse_embedding(ids, [ROWS, 4], param_attr="rows")
    loss = regression(dense(paddle.concat([x, paddle.reshape(rows, [-1, 4])], 1), 8, "first"))
    distributed(fluid.optimizer.Ftrl(0.1, parameter_list=["rows"])).minimize(loss)
    rate = 0.1 / (1 + loss)
    distributed(paddle.optimizer.SGD(rate, parameters("first", "last"))).minimize(loss)


def two_losses(x, ids, distributed):
    made = dense(dense(x, 8, "maker_first"), 6, "maker_second")
    score = regression(dense(made, 8, "judge"))
    judge = paddle.optimizer.Momentum(0.1, parameters=parameters("judge", "last"))
    distributed(judge).minimize(score)
    maker = paddle.optimizer.SGD(0.2, parameters("maker"))
    distributed(maker).minimize(paddle.mean(made**2) - score)


def own_gradients(x, ids, distributed):
    """A gradient penalty, and gradients that the script changes."""
    hidden = dense(dense(x, 8, "first"), 8, "second")
    (slope,) = static.gradients(hidden, x)
    optimizer = distributed(paddle.optimizer.Momentum(0.1))
    pairs = optimizer.backward(regression(hidden) + paddle.mean(slope**2))
    optimizer.apply_gradients([(each, paddle.tanh(3 * gradient)) for each, gradient in pairs])


def loop(x, ids, distributed):
    """A loop whose length depends on all samples, around a layer with a gradient of its own."""

    def grow(hidden):
        inner = dense(hidden, 6, "first")
        halved = static.nn.static_pylayer(paddle.tanh, [inner], lambda gradient: gradient / 2)
        return 1.3 * hidden + static.py_func(np.sin, halved, halved * 1, slope_of_sine)

    (grown,) = static.nn.while_loop(lambda hidden: paddle.mean(hidden**2) < 20, grow, [x])
    distributed(paddle.optimizer.SGD(0.01)).minimize(regression(paddle.tanh(grown)))


def slope_of_sine(x, _, gradient):
    return gradient * np.cos(x)


def main(scenario, settings, updates=4):
    fleet.init()
    strategy = fleet.DistributedStrategy()
    for key, value in json.loads(settings).items():
        setattr(strategy, key, value)
    merged = json.loads(settings).get("gradient_merge_configs", {}).get("k_steps", 1)
    x, ids = static.data("x", [None, 6]), static.data("ids", [None, 1], "int64")
    average = globals()[scenario](x, ids, lambda own: fleet.distributed_optimizer(own, strategy))
    if fleet.is_server():
        fleet.init_server()
        return fleet.run_server()
    executor = static.Executor(paddle.CPUPlace(1))
    executor.run(static.default_startup_program())
    fleet.init_worker()
    random = np.random.default_rng(0)
    for update in range(int(updates)):
        feed = {"x": random.normal(size=(BATCH, 6)), "ids": random.integers(0, ROWS, (BATCH, 1))}
        for step in np.split(np.arange(BATCH), merged):
            own = np.array_split(step, fleet.replica_num())[fleet.replica_index()]
            executor.run(feed={name: values[own] for name, values in feed.items()})
        if average is not None and update == 2:
            with average.apply(executor):
                fleet.save_persistables(executor, "averaged")
    fleet.save_persistables(executor, "model")
    return fleet.stop_worker()


if __name__ == "__main__":
    main(*sys.argv[1:])
