"""Runs the same code with Paddle and with Fleet, in one process, and prints their differences.

beside_paddle.py MODEL        Ten steps under each of RULES, from the same weights
beside_paddle.py SAVED_MODEL  A prediction
beside_paddle.py arguments    The order and the defaults of each function's arguments
beside_paddle.py frozen       The parameters that a model of jit.save trains
"""

import inspect
import json
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import paddle
from exchange import INPUT_SHAPES, random_feed

import fleet

STEPS, BATCH, WORDS, LENGTH, SLOTS = 10, 8, 50, 5, 4


def mnist(api):
    x = api.static.data("image", [None, 1, 28, 28])
    for filters in 20, 50:
        x = api.nn.functional.max_pool2d(api.static.nn.conv2d(x, filters, 5, act="relu"), 2, 2)
    return api.static.nn.fc(x, 10)


def ctr(api, sparse=True):
    parts = [api.static.data("dense", [None, 13])]
    for slot in range(SLOTS):
        ids = api.static.data(f"slot{slot}", [None, 1], "int64")
        rows = api.static.nn.embedding(ids, [WORDS, 10], sparse, param_attr=api.ParamAttr("table"))
        parts.append(api.reshape(rows, [-1, 10]))
    x = api.concat(parts, 1)
    for _ in range(3):
        x = api.static.nn.fc(x, 40, activation="relu")
    return api.static.nn.fc(x, 2)


def lstm(api):
    x = api.static.nn.embedding(api.static.data("words", [None, LENGTH], "int64"), [WORDS, 12])
    if api is fleet:
        return api.static.nn.fc(api.static.nn.lstm(x, 16, name="lstm")[1], 2)
    names = {"weight_ih": "weight_ih", "weight_hh": "weight_hh", "bias_ih": "bias"}
    own = {f"{key}_attr": api.ParamAttr(f"lstm.{name}") for key, name in names.items()}
    spare = api.ParamAttr("spare", api.nn.initializer.Constant(0), 0.0, need_clip=False)
    cell = api.nn.LSTM(12, 16, **own, bias_hh_attr=spare)  # Fleet's has one bias.
    return api.static.nn.fc(cell(x)[1][0][0], 2)


def batches(model):
    random = np.random.default_rng(0)
    floats = {mnist: {"image": (1, 28, 28)}, ctr: {"dense": (13,)}, lstm: {}}[model]
    ids = {mnist: {}, ctr: {f"slot{n}": 1 for n in range(SLOTS)}, lstm: {"words": LENGTH}}[model]
    for _ in range(STEPS):
        yield (
            {name: random.random((BATCH, *shape), "float32") for name, shape in floats.items()}
            | {name: random.integers(0, WORDS, (BATCH, size)) for name, size in ids.items()}
            | {"label": random.integers(0, 2, (BATCH, 1))}
        )


# A rule gives an optimizer, and then what the script must step.


def optimizer(kind, *arguments, **options):
    return lambda api: [getattr(api.optimizer, kind)(*arguments, **options)]


def schedule(kind, *arguments, **options):
    def make(api):
        rate = getattr(api.optimizer.lr, kind)(*arguments, **options)
        if hasattr(rate, "step"):
            return [api.optimizer.SGD(rate), rate]
        if api is fleet:
            return [api.optimizer.SGD(rate)]
        # Paddle 2.6 has these functions, but its optimizers refuse what they return.
        own = api.optimizer.SGD(1.0)
        own._learning_rate_map[api.static.default_main_program()] = rate
        return [own]

    return make


def clip(kind, limit):
    return lambda api: [api.optimizer.Momentum(0.01, grad_clip=getattr(api.nn, kind)(limit))]


def penalty(kind, name, rate=0.01):
    def make(api):
        decay = getattr(api.regularizer, kind)(0.01)
        return [getattr(api.optimizer, name)(rate, weight_decay=decay)]

    return make


def by_strategy(inner, field, **configs):
    strategy = fleet.DistributedStrategy()
    setattr(strategy, field, True)
    setattr(strategy, f"{field}_configs", configs)
    return [fleet.distributed_optimizer(inner, strategy)]


def lars(api):
    configs = {"lars_coeff": 0.1, "lars_weight_decay": 0.01}
    if api is fleet:
        return by_strategy(api.optimizer.Momentum(0.05, 0.9), "lars", **configs)
    return [api.incubate.optimizer.LarsMomentumOptimizer(0.05, 0.9, **configs)]


def lamb(api):
    if api is fleet:
        return by_strategy(api.optimizer.Adam(0.01, epsilon=1e-6), "lamb", lamb_weight_decay=0.01)
    return [api.optimizer.Lamb(0.01, 0.01, epsilon=1e-6)]


RULES = {
    "sgd": optimizer("SGD", 0.02),
    "momentum": optimizer("Momentum", 0.01, 0.9),
    "nesterov": optimizer("Momentum", 0.01, 0.9, use_nesterov=True),
    "adam": optimizer("Adam", 0.001),
    "lazy adam": optimizer("Adam", 0.001, lazy_mode=True),
    "adamw": optimizer("AdamW", 0.001, weight_decay=0.5),
    "adagrad": optimizer("Adagrad", 0.002),
    "adagrad from 0.1": optimizer("Adagrad", 0.01, initial_accumulator_value=0.1),
    "adadelta": optimizer("Adadelta", 0.1),
    "rmsprop": optimizer("RMSProp", 0.0003),
    "centered rmsprop": optimizer("RMSProp", 0.0001, momentum=0.5, centered=True),
    "lars": lars,
    "lamb": lamb,
    "exponential_decay": schedule("exponential_decay", 0.02, 3, 0.5),
    "staircase": schedule("exponential_decay", 0.02, 3, 0.5, True),
    "natural_exp_decay": schedule("natural_exp_decay", 0.02, 3, 0.5),
    "inverse_time_decay": schedule("inverse_time_decay", 0.02, 3, 0.5),
    "polynomial_decay": schedule("polynomial_decay", 0.02, 6, 0.002, 2.0),
    "cycle": schedule("polynomial_decay", 0.02, 4, 0.002, cycle=True),
    "piecewise_decay": schedule("piecewise_decay", [3, 6], [0.02, 0.01, 0.002]),
    "cosine_decay": schedule("cosine_decay", 0.02, 2, 5),
    "noam_decay": schedule("noam_decay", 400, 4),
    "linear_lr_warmup": schedule("linear_lr_warmup", 0.01, 4, 0.002, 0.02),
    "ExponentialDecay": schedule("ExponentialDecay", 0.02, 0.8),
    "StepDecay": schedule("StepDecay", 0.02, 3),
    "PiecewiseDecay": schedule("PiecewiseDecay", [3, 6], [0.02, 0.01, 0.002]),
    "CosineAnnealingDecay": schedule("CosineAnnealingDecay", 0.02, 7),
    "LambdaDecay": schedule("LambdaDecay", 0.02, lambda epoch: 1 / (1 + epoch)),
    "MultiStepDecay": schedule("MultiStepDecay", 0.02, [3, 6]),
    "PolynomialDecay": schedule("PolynomialDecay", 0.02, 6, 0.002, 2.0),
    "NoamDecay": schedule("NoamDecay", 400, 4),
    "LinearWarmup": schedule("LinearWarmup", 0.01, 4, 0.002, 0.02),
    "by value": clip("ClipGradByValue", 0.02),
    "by norm": clip("ClipGradByNorm", 0.1),
    "by global norm": clip("ClipGradByGlobalNorm", 0.2),
    "l1": penalty("L1Decay", "SGD"),
    "l2": penalty("L2Decay", "Momentum"),
    "l2 in adam": penalty("L2Decay", "Adam", 0.001),
}
# Where a filter meets only zeros its gradient is rounding noise, which Adam divides by epsilon.
FOR_CONVOLUTIONS = {
    "adam": optimizer("Adam", 0.001, epsilon=1e-5),
    "lazy adam": optimizer("Adam", 0.001, epsilon=1e-5, lazy_mode=True),
    "adamw": optimizer("AdamW", 0.001, epsilon=1e-5, weight_decay=0.5),
}
WITHOUT_SPARSE_KERNEL = [RULES[name] for name in ("adamw", "lars", "by value")]  # In Paddle.
# Paddle's sparse Adam on the CPU raises the betas' powers before it uses them, so they start lower.
EARLY_POWERS = [RULES["adam"], RULES["lazy adam"]]


@contextmanager
def own_programs(api):
    with (
        api.static.program_guard(api.static.Program(), api.static.Program()),
        api.utils.unique_name.guard(),
    ):
        yield api.static.Executor(api.CPUPlace())


def in_layout_of(api, name, values):
    return values.T.copy() if api is paddle and name.startswith("lstm.weight") else values


def train(api, model, rule, start=None):
    """The losses, and the weights before and after."""
    with own_programs(api) as executor:
        is_dense = api is paddle and model is ctr and rule in WITHOUT_SPARSE_KERNEL
        scores = ctr(api, sparse=False) if is_dense else model(api)
        label = api.static.data("label", [None, 1], "int64")
        loss = api.nn.functional.cross_entropy(scores, label)
        program, scope = api.static.default_main_program(), api.static.global_scope()
        names = list(start or [each.name for each in program.all_parameters()])
        own, *schedulers = rule(api)
        own.minimize(loss)
        executor.run(api.static.default_startup_program())
        for name, values in (start or {}).items():
            scope.find_var(name).get_tensor().set(in_layout_of(api, name, values), api.CPUPlace())
        if api is paddle and model is ctr and rule in EARLY_POWERS:
            for name in "table_beta1_pow_acc_0", "table_beta2_pow_acc_0":
                scope.find_var(name).get_tensor().set(np.ones(1, "float32"), api.CPUPlace())

        def weights():
            tensors = {name: np.array(scope.find_var(name).get_tensor()) for name in names}
            return {name: in_layout_of(api, name, values) for name, values in tensors.items()}

        first, losses = weights(), []
        for feed in batches(model):
            losses.append(executor.run(program, feed, [loss])[0].item())
            for each in schedulers:
                each.step()
        return np.array(losses), first, weights()


def compare_training(model, rule):
    losses, start, end = train(fleet, model, rule)
    wanted_losses, _, wanted = train(paddle, model, rule, start)
    errors = {name: np.abs(end[name] - wanted[name]) for name in wanted}
    return {
        "losses": float(np.abs(losses - wanted_losses).max()),
        "weights": {name: float(each.max()) for name, each in errors.items()},
        "moved": max(float(np.abs(start[name] - wanted[name]).max()) for name in wanted),
    }


def in_paddles_form(x, feed):
    """Sequences lose their padding."""
    values = feed[x.name]
    if not x.lod_level:
        return values
    lengths = feed[f"{x.name}@LENGTHS"] if values.ndim == 3 else (values >= 0).sum(1)
    rows = np.concatenate([row[:length] for row, length in zip(values, lengths, strict=True)])
    return paddle.base.create_lod_tensor(
        rows.reshape(len(rows), -1), [lengths.tolist()], paddle.CPUPlace()
    )


def compare_prediction(folder):
    model = fleet.import_paddle(folder, INPUT_SHAPES.get(folder.name, {}))
    executor = fleet.static.Executor(fleet.CPUPlace())
    executor.run(fleet.static.default_startup_program())
    feed = random_feed(model.inputs, 3, 6, ids=1000)
    results = executor.run(fleet.static.default_main_program().clone(True), feed, model.outputs)

    executor = paddle.static.Executor(paddle.CPUPlace())
    load = partial(paddle.static.load_inference_model, executor=executor)
    prefixes = [str(file.with_suffix("")) for file in folder.glob("*.pdmodel")]
    program, names, targets = (
        load(prefixes[0]) if prefixes else load(str(folder), model_filename="__model__")
    )
    own = {name: in_paddles_form(program.global_block().var(name), feed) for name in names}
    differences = []
    for result, tensor in zip(
        results, executor.run(program, own, targets, return_numpy=False), strict=True
    ):
        wanted = np.array(tensor)
        if result.ndim > wanted.ndim:  # Detections, of which Fleet has padded lists by score.
            ends = np.cumsum(tensor.recursive_sequence_lengths()[0])[:-1]
            lists = [
                each[np.argsort(-each[:, 1], kind="stable")] for each in np.split(wanted, ends)
            ]
            result, wanted = result[result[..., 0] >= 0], np.concatenate(lists)
        assert result.shape == wanted.shape, (result.shape, wanted.shape)
        differences.append(float(np.abs(result - wanted).max()))
    return differences


def parameters_of(function):
    """Also of a native function, whose docstring begins with its signature."""
    function = inspect.unwrap(function)
    if not hasattr(function, "__nb_signature__"):
        return inspect.signature(function).parameters
    text, names = function.__doc__.splitlines()[0], {}
    exec(f"from __future__ import annotations\ndef f{text[text.index('(') :]}: ...", names)
    return inspect.signature(names["f"]).parameters


def compare_arguments():
    """For each function that both have, what a call that is right in Paddle would do otherwise."""
    faults = {}
    for module in "tensor", "nn.functional", "static.nn", "optimizer":
        for name, function in vars(attrgetter(module)(fleet)).items():
            other = getattr(attrgetter(module)(paddle), name, None)
            if not callable(function) or inspect.isclass(function) or not other or name[0] == "_":
                continue
            own, wanted = parameters_of(function), inspect.signature(other).parameters
            by_position = [each for each in own.values() if each.kind == each.POSITIONAL_OR_KEYWORD]
            faults[f"{module}.{name}"] = [
                f"{given.name} is taken as {taken.name}"
                for taken, given in zip(by_position, wanted.values(), strict=False)
                if taken.name != given.name and could_be_mistaken(taken.default, given.default)
            ] + [
                f"{key} is {own[key].default} by default"
                for key in own.keys() & wanted.keys()
                if defaults_differ(own[key].default, wanted[key].default)
            ]
    return faults


def could_be_mistaken(one, other):
    """A number is refused where a text or an object belongs, and the other way round."""
    return isinstance(one, int | float) == isinstance(other, int | float)


def defaults_differ(one, other):
    if inspect.Parameter.empty in (one, other) or (one, other) == ("float32", None):
        return False
    return abs(one - other) > 1e-6 * abs(other) if isinstance(one, float) else one != other


def compare_frozen():
    class Model(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.fixed = paddle.nn.Embedding(3, 2, weight_attr=paddle.ParamAttr(trainable=False))
            self.head = paddle.nn.Linear(2, 2)
            self.head.bias.stop_gradient = True
            self.register_buffer("shift", paddle.ones([2]))

        def forward(self, ids):
            return self.head(self.fixed(ids) + self.shift)

    paddle.disable_static()
    model = Model()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(model, f"{folder}/model", [paddle.static.InputSpec([None], "int64")])
        fleet.import_paddle(folder)
    own = [each for each in fleet.static.default_main_program().all_parameters() if each.trainable]
    return [[each.name for each in own], [model.head.weight.name]]


if __name__ == "__main__":
    paddle.enable_static()
    fleet.init()
    if model := {each.__name__: each for each in (mnist, ctr, lstm)}.get(sys.argv[1]):
        rules = RULES | FOR_CONVOLUTIONS if model is mnist else RULES
        print(json.dumps({name: compare_training(model, rule) for name, rule in rules.items()}))
    elif check := {"arguments": compare_arguments, "frozen": compare_frozen}.get(sys.argv[1]):
        print(json.dumps(check()))
    else:
        print(json.dumps(compare_prediction(Path(sys.argv[1]))))
