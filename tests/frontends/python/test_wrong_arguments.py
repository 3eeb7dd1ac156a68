"""A wrong argument is refused with the user's line and names, and never with a signature."""

import inspect
import re

import numpy as np
import pytest

import fleet
from fleet import fluid, nn, static
from fleet._core.strategies import StrategyFactory
from fleet._wrong_arguments import bindings, kinds
from fleet.nn import functional


@pytest.fixture
def x():
    return static.data("x", [None, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: static.nn.fc(x, 8 / 2), "fc: size must be an integer, not 4.0"),
        (lambda x: functional.softmax(x, axis=[1]), "softmax: axis must be an integer, not [1]"),
        (lambda x: functional.one_hot(x, 3.0), "one_hot: num_classes must be an integer, not 3.0"),
        (lambda x: nn.Linear(4, 2.0), "Linear: out_features must be an integer, not 2.0"),
        (lambda x: static.data("q", [None, 2.0]), "each item of shape must be an integer, not 2.0"),
        (lambda x: static.data("q", 3), "data: shape must be a list"),
        (lambda x: nn.ClipGradByNorm(None), "ClipGradByNorm: clip_norm must be a number, not None"),
        (lambda x: setattr(x, "stop_gradient", "no"), "stop_gradient must be a bool, not 'no'"),
        (lambda x: fleet.CPUPlace("0"), "CPUPlace: threads must be an integer, not '0'"),
        (lambda x: fleet.CPUPlace(2**40), "threads must be an integer of fewer digits"),
        (
            lambda x: fleet.CPUPlace(cores=2),
            "unexpected keyword argument 'cores'; it takes threads",
        ),
        (lambda x: fleet.seed(-1), "seed: seed must be 0 or more, not -1"),
        (lambda x: static.Executor(0), "place must be None, a CPUPlace or a CUDAPlace"),
        (lambda x: static.Executor().run(fetch_list=[None]), "run: fetch_list holds Variables or"),
        (lambda x: fleet.optimizer.SGD().minimize(1.0), "loss must be a Variable, not 1.0"),
        (lambda x: fleet.optimizer.Adam(beta1="a"), "Adam: beta1 must be a number, not 'a'"),
        (lambda x: static.Program().to_string(None), "throw_on_error must be a bool"),
        (lambda x: x.reshape(-1, 2), "reshape: give shape as one list, [-1, 2]"),
        (lambda x: x.reshape(-1, 2, 2), "reshape: give shape as one list, [-1, 2, 2]"),
        (lambda x: x.transpose(1, 0), "transpose: give perm as one list, [1, 0]"),
        (lambda x: static.gradients(x, [None]), "inputs must be a Variable or a name, not None"),
        (lambda x: fluid.layers.scan([x], [], lambda *_: 1), "result of step must be a pair of"),
        (lambda x: fleet.rot90(x, "1"), "rot90: k must be an integer, not '1'"),
    ],
)
def test_the_message_has_the_users_line_and_names(x, call, message):
    line = f"{__file__}:{call.__code__.co_firstlineno}: "
    with pytest.raises(TypeError, match=f"^{re.escape(line)}.*{re.escape(message)}"):
        call(x)


def test_values_that_paddle_takes_are_taken(x):
    for flag in (1, np.True_):
        assert fluid.layers.reduce_sum(x, np.int32(1), keep_dim=flag).shape == (-1, 1)
    assert fleet.prod(x, 1, None).shape == fleet.prod(x, 1, keepdim=None).shape == (-1,)
    for flag in (0, 1, None):
        x.stop_gradient = flag
        assert x.stop_gradient is bool(flag)
    assert static.data("y", [None, np.int64(2)], None).dtype == "float32"
    assert isinstance(static.Executor(allow_tf32=0), static.Executor)
    strategy = fleet.DistributedStrategy()
    strategy.gradient_merge_configs = {"k_steps": np.int64(2), "avg": 0}
    assert strategy.gradient_merge_configs == {"k_steps": 2, "avg": False}


def test_an_error_of_the_users_own_function_stays(x):
    def branch():
        raise TypeError("mine")

    with pytest.raises(TypeError, match=r"^mine$"):
        static.nn.cond(x.mean() > 0, branch, branch)


def test_no_binding_shows_its_signature():
    count = 0
    for _, name, function, _ in bindings.bindings():
        text, _, defaults = function.__nb_signature__[0]
        parameters = bindings.signature_of(text, defaults).parameters.values()
        for own in parameters:
            assert not re.search(r"_core|\[|typing", kinds.describe(own.annotation))
        # An operator leaves a wrong operand to Python.
        if name.startswith("__") and name != "__init__":
            continue
        with pytest.raises(TypeError, match=f"^{__file__}:.* too many positional"):
            function(*[None] * 30)
        count += 1
    assert count > 600


def objects(x):

    return [
        x,
        static.create_parameter([1], "float32"),
        static.default_main_program(),
        static.Executor(fleet.CPUPlace(1)),
        static.Scope(),
        static.BuildStrategy(),
        static.ExponentialMovingAverage(),
        fleet.ParamAttr(),
        fleet.DistributedStrategy(),
        StrategyFactory.create_sync_strategy(),
        fleet.distributed.QueueDataset(),
        fleet.distributed.InMemoryDataset(),
        fleet.optimizer.Adam(),
        nn.Linear(2, 2),
    ]


def test_methods_and_properties_refuse_in_the_users_terms(x):
    faults, wrong = [], object()
    for own in objects(x):
        for name in dir(own):
            member = inspect.getattr_static(own, name, None)
            if name.startswith("_") or not (callable(member) or getattr(member, "fset", None)):
                continue
            for count in range(1, 4):
                try:
                    if callable(member):
                        getattr(own, name)(*[wrong] * count)
                    else:
                        setattr(own, name, wrong)
                except Exception as error:
                    if re.search(r"incompatible function|bad_cast|fleet\._core", str(error)):
                        faults.append(f"{type(own).__name__}.{name}: {error}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "use",
    [
        lambda x, shared: x * shared.exp(),
        lambda x, shared: fleet.scale(x, shared),
        lambda x, shared: static.nn.cond(shared > 0, lambda: x, lambda: -x),
        lambda x, shared: x.sum(1) * shared,
    ],
)
def test_an_input_of_one_element_is_told_to_leave_the_batch(x, executor, use):
    def run(name, **options):
        result = use(x, static.data(name, [1], **options))
        return executor.run(feed={"x": np.ones((3, 4)), name: [2.0]}, fetch_list=[result])[0]

    assert len(run("shared", batched=False)) == 3
    with pytest.raises(fleet.Error, match=r"'stated'.* batched=False"):
        run("stated")


def test_samples_of_a_stated_number_get_no_such_advice():
    with pytest.raises(fleet.CompileError, match=r"do not match$"):
        static.data("x", [8, 4]) + static.data("y", [8, 3])
