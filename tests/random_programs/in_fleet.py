"""Runs a random case in Fleet.

in_fleet.py job SEED        One process of the case's job. It saves to `job`.
in_fleet.py alone SEED      One process on all samples. It saves to `start` and `alone`.
in_fleet.py compile COUNT   Prints the refusal of each of the first cases that has one.
"""

import json
import sys

import cases
from cases import Case

import fleet
from fleet import static
from fleet.fluid import layers
from fleet.nn import functional


class Ops:
    tanh, sigmoid, gelu = map(staticmethod, (layers.tanh, layers.sigmoid, layers.gelu))
    sum, mean = staticmethod(fleet.sum), staticmethod(fleet.mean)
    sin, cumsum, einsum = map(staticmethod, (fleet.sin, fleet.cumsum, fleet.einsum))
    where, sort, roll = map(staticmethod, (fleet.where, fleet.sort, fleet.roll))
    softmax, reshape = staticmethod(functional.softmax), staticmethod(fleet.reshape)
    permute, take_along = staticmethod(fleet.transpose), staticmethod(fleet.take_along_axis)

    def __init__(self, case):
        self.case, self.inputs, self.weight = case, {}, None

    def input(self, name):
        if name not in self.inputs:
            values, options = self.case.samples(0)[name], {}
            shape = [None, *values.shape[1:]]
            if self.case.kind == "sequences" and name in ("ids", "tags"):
                shape, options = [None, None], {"like": self.inputs.get("ids")}
            elif self.case.kind == "ids" and name in ("ids", "tags"):
                shape, options = [None, 1], {"lod_level": 1, "max_length": self.case.length}
            self.inputs[name] = static.data(name, shape, values.dtype, **options)
        return self.inputs[name]

    def feed(self, samples):
        """Each trainer pads open lengths only as far as its own samples need."""
        feed = {name: samples[name] for name in self.inputs}
        longest = (samples["ids"] >= 0).sum(1).max(initial=1)
        for name in {"ids", "tags"} & set(feed) if self.case.kind == "sequences" else ():
            feed[name] = feed[name][:, :longest]
        return feed

    @staticmethod
    def attr(name, frozen=False, mean=0):
        return fleet.ParamAttr(name, fleet.nn.initializer.Normal(mean, 0.3), trainable=not frozen)

    def linear(self, x, size, name, frozen, has_bias):
        self.weight = [x.shape[-1], size], self.attr(f"{name}.w", frozen)
        bias = has_bias and self.attr(f"{name}.b", frozen)
        return layers.fc(x, size, len(x.shape) - 1, self.weight[1], bias)

    def last_weight(self):
        return layers.create_parameter(self.weight[0], "float32", attr=self.weight[1])

    def embedding(self, ids, size, name, sparse):
        ignored = -1 if self.case.kind == "tokens" else None
        if ignored:  # A plain matrix of ids has no padding.
            rows = layers.where(ids >= 0, ids, 0)
            found = layers.embedding(rows[:, :, None], size, sparse, param_attr=self.attr(name))
            return fleet.reshape(found, [0, 0, size[1]]) * self.floats(ids >= 0)[:, :, None]
        return layers.embedding(ids, size, sparse, param_attr=self.attr(name))

    def conv(self, x, filters, size, name):
        weight, bias = (
            self.attr(f"{name}.w"),
            not self.case.has_batch_norm and self.attr(f"{name}.b"),
        )
        return layers.conv2d(x, filters, size, padding=size // 2, param_attr=weight, bias_attr=bias)

    def transposed_conv(self, x, filters, stride, name):
        weight = self.parameter([x.shape[1], filters, 3, 3], f"{name}.w")
        return functional.conv2d_transpose(x, weight, stride=stride, padding=1)

    def parameter(self, shape, name, mean=0):
        return layers.create_parameter(shape, "float32", attr=self.attr(name, mean=mean))

    def rms_norm(self, x, name):
        scale = self.parameter(x.shape[-1:], f"{name}.w", mean=1)
        return functional.rms_norm(x, x.shape[-1:], scale, cases.EPSILON)

    def group_norm(self, x, groups, name):
        scale = self.parameter(x.shape[1:2], f"{name}.w", mean=1)
        shift = self.parameter(x.shape[1:2], f"{name}.b")
        return functional.group_norm(x, groups, cases.EPSILON, scale, shift)

    def scale_and_shift(self, name):
        return {"param_attr": self.attr(f"{name}.w", mean=1), "bias_attr": self.attr(f"{name}.b")}

    def layer_norm(self, x, name):
        axis = len(x.shape) - 1
        return layers.layer_norm(
            x, begin_norm_axis=axis, epsilon=cases.EPSILON, **self.scale_and_shift(name)
        )

    def batch_norm(self, x, name):
        names = {"moving_mean_name": f"{name}.mean", "moving_variance_name": f"{name}.variance"}
        return layers.batch_norm(x, epsilon=cases.EPSILON, **self.scale_and_shift(name), **names)

    def lstm(self, x, size, mask, name):
        return layers.lstm(x, size, mask, name=name)[0]

    def attention(self, q, k, v, heads, mask, causal):
        return layers.scaled_dot_product_attention(q, k, v, heads, mask, causal)

    def dropout(self, x):
        return functional.dropout(x, 0.3)

    def dropout_of_rows(self, x):
        return fleet.reshape(self.dropout(fleet.reshape(x, [-1, x.shape[-1]])), x.shape)

    def concat(self, parts):
        return layers.concat(parts, -1)

    def top(self, x, count):
        return fleet.topk(x, count)

    def add_along(self, x, positions, values):
        return fleet.put_along_axis(x, positions, values, -1, "add", broadcast=False)

    def pick(self, x, positions):
        return fleet.index_select(x, fleet.to_tensor(positions), -1)

    def sample_numbers(self, x):
        return fleet.arange(fleet.shape(x)[0])

    def swap_leading(self, x):
        return fleet.transpose(x, [1, 0, 2])

    def flatten(self, x):
        return layers.flatten(x)

    def floats(self, x):
        return x.astype("float32")

    def at_least_one(self, x):
        return layers.elementwise_max(x, 1)

    def cross_entropies(self, logits, labels):
        return functional.cross_entropy(logits, labels, ignore_index=-1, reduction="none")

    def mean_cross_entropy(self, logits, labels):
        return functional.cross_entropy(logits, labels, ignore_index=-1)


def optimizer_of(case):
    clips = {
        "value": fleet.nn.ClipGradByValue,
        "norm": fleet.nn.ClipGradByNorm,
        "global_norm": fleet.nn.ClipGradByGlobalNorm,
    }
    rate = cases.RATE
    if case.halves_rate:
        rate = fleet.optimizer.lr.exponential_decay(rate, 1, 0.5)
    make, settings = {
        "sgd": (fleet.optimizer.SGD, {}),
        "momentum": (fleet.optimizer.Momentum, {"momentum": cases.MOMENTUM}),
        "adam": (fleet.optimizer.Adam, {"epsilon": cases.EPSILON}),
        "adagrad": (fleet.optimizer.Adagrad, {"epsilon": cases.EPSILON}),
    }[case.optimizer]
    return make(
        rate,
        grad_clip=clips[case.clip](cases.CLIP) if case.clip else None,
        weight_decay=cases.DECAY if case.regularizes else None,
        **settings,
    )


def minimize(case, fields):
    ops, strategy = Ops(case), fleet.DistributedStrategy()
    for name, value in fields.items():
        setattr(strategy, name, value)
    loss = case.loss(ops)
    fleet.distributed_optimizer(optimizer_of(case), strategy).minimize(loss)
    return ops


def start():
    executor = static.Executor(fleet.CPUPlace(1))
    executor.run(fleet.startup_program)
    fleet.init_worker()
    return executor


def run_job(case):
    fleet.init()
    ops = minimize(case, case.fields)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return
    program = static.CompiledProgram(fleet.main_program).with_data_parallel(places=case.devices)
    executor = start()
    for step in range(len(case.batches)):
        executor.run(program, ops.feed(case.part(step, fleet.replica_index())))
    # Either order gives the final weights.
    calls = [lambda: fleet.save_persistables(executor, "job"), fleet.stop_worker]
    for call in calls[:: -1 if case.seed % 2 else 1]:
        call()


def run_alone(case):
    fleet.init()
    kept = ("lars", "lamb", *["gradient_merge"] * case.merges_alone())
    ops = minimize(case, {name: on for name, on in case.fields.items() if name.startswith(kept)})
    executor = start()
    fleet.save_persistables(executor, "start")
    for window in case.windows():
        for steps in [[step] for step in window] if case.merges_alone() else [window]:
            executor.run(fleet.main_program, ops.feed(case.joined(steps)))
    fleet.stop_worker()
    fleet.save_persistables(executor, "alone")


def refusal_of(case):
    """Compiles the case for its first trainer, and joins no job."""
    endpoints = [f"127.0.0.1:{port}" for port in range(1, 1 + case.servers + case.trainers)]
    servers, trainers = endpoints[: case.servers], endpoints[case.servers :]
    fleet.init(
        fleet.UserDefinedRoleMaker(
            worker_num=case.trainers, server_endpoints=servers, worker_endpoints=trainers
        )
    )
    try:
        with static.program_guard(static.Program(), static.Program()):
            minimize(case, case.fields)
    except fleet.CompileError as error:
        return str(error)
    return None


if __name__ == "__main__":
    task, number = sys.argv[1], int(sys.argv[2])
    if task == "compile":
        refusals = {seed: refusal_of(Case(seed)) for seed in range(number)}
        print(json.dumps({seed: why for seed, why in refusals.items() if why}))
    else:
        {"job": run_job, "alone": run_alone}[task](Case(number))
