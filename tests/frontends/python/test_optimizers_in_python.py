"""The optimizers' classes. tests/paddle_names compares their results with Paddle's."""

import numpy as np
import pytest

import fleet
from fleet import fluid, static

NAMES = [
    "SGD",
    "Momentum",
    "Adam",
    "AdamW",
    "Adamax",
    "Adagrad",
    "Adadelta",
    "RMSProp",
    "Lamb",
    "Ftrl",
    "DecayedAdagrad",
]


def parameter(name, value=2):
    first = fleet.nn.initializer.Constant(value)
    return static.create_parameter([1], "float32", name, default_initializer=first)


@pytest.fixture
def step(executor, scope):
    """Takes the first steps, and gives the values of the named variables."""

    def take(*names, feed=None, steps=1):
        executor.run(static.default_startup_program())
        for _ in range(steps):
            executor.run(feed=feed)
        return [np.array(scope.find_var(name)).item() for name in names]

    return take


@pytest.mark.parametrize("name", NAMES)
def test_an_optimizer_has_paddles_names(name):
    kind = getattr(fleet.optimizer, name)
    assert kind.__name__ == name
    assert isinstance(kind(0.1, parameter_list=["w"]), fleet.optimizer.Optimizer)
    assert getattr(fluid.optimizer, name) is getattr(fluid.optimizer, f"{name}Optimizer") is kind


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"beta": 0.9}, TypeError, r"Adam\(\): got an unexpected keyword argument 'beta'"),
        ({"beta1": "high"}, TypeError, "beta1 must be a number, not 'high'"),
        ({"lazy_mode": "yes"}, TypeError, "lazy_mode must be a bool, not 'yes'"),
        ({"learning_rate": "low"}, TypeError, "learning_rate must be a number"),
        ({"grad_clip": 1.0}, TypeError, "grad_clip must be a clip"),
        ({"parameters": "w"}, TypeError, "parameters must be a list"),
        ({"parameters": [{"params": ["w"]}, {"params": ["w"]}]}, ValueError, "more than one group"),
        (
            {"weight_decay": 0.1, "regularization": fleet.regularizer.L2Decay(0.1)},
            ValueError,
            "not both",
        ),
    ],
)
def test_a_bad_argument_is_named(options, kind, message):
    with pytest.raises(kind, match=message):
        fleet.optimizer.Adam(**options)


def test_arguments_reach_the_update(step):
    clip = fleet.nn.ClipGradByValue(3)
    optimizer = fleet.optimizer.Momentum(0.5, 0.25, None, True, weight_decay=0.5, grad_clip=clip)
    optimizer.minimize(fleet.sum(parameter("w") * 10))
    gradient = 3 + 0.5 * 2
    assert step("w") == [2 - 0.5 * (gradient + 0.25 * gradient)]


def test_groups_have_their_own_settings(step):
    a, b, c, unlisted = map(parameter, ["a", "b", "c", "unlisted"])
    groups = [
        {"params": [a]},
        {"params": b, "learning_rate": 0.25, "weight_decay": 0.0, "use_nesterov": True},
        {"params": ["c"], "grad_clip": fleet.nn.ClipGradByValue(1)},
    ]
    fleet.optimizer.Momentum(0.5, 0.5, groups, weight_decay=4.0).minimize(
        (a + b + c + unlisted) * 10
    )
    expected = [2 - 0.5 * (10 + 8), 2 - 0.125 * 15, 2 - 0.5 * (1 + 8), 2]
    assert step("a", "b", "c", "unlisted") == expected


def test_lr_ratio_scales_the_step_and_the_decay(step):
    loss = parameter("a") + parameter("b")
    ratios = {"a": 1, "b": 0.5}
    fleet.optimizer.AdamW(0.1, weight_decay=1, lr_ratio=lambda p: ratios[p.name]).minimize(loss)
    assert step("a", "b") == pytest.approx([2 - 0.1 * 3, 2 - 0.05 * 3])


def test_set_gradient_clip_serves_an_optimizer_without_a_clip(step):
    a, b, c, d = map(parameter, "abcd")
    fluid.clip.set_gradient_clip(fluid.clip.GradientClipByGlobalNorm(1), [a, "b", d])
    loss = 3 * a + 4 * b + 5 * c + 6 * d
    fleet.optimizer.SGD(1, [a, b, c]).minimize(loss)
    fleet.optimizer.SGD(1, [d], grad_clip=fleet.nn.ClipGradByValue(2)).minimize(loss)
    assert step(*"abcd") == pytest.approx([2 - 0.6, 2 - 0.8, 2 - 5, 2 - 2])


def test_all_losses_see_the_parameters_before_the_step(step):
    a, b = parameter("a", 2), parameter("b", 3)
    optimizer = fleet.optimizer.SGD(1)
    optimizer.minimize(a * b, parameters=[a])
    optimizer.minimize(-2 * a * b, parameters=[b])
    assert step("a", "b") == [2 - 3, 3 + 4]


def test_no_grad_set_stops_a_value_for_one_optimizer(step):
    a, b = parameter("a", 2), parameter("b", 3)
    inner = a * b
    fleet.optimizer.SGD(1, [a]).minimize(inner + a, no_grad_set={inner})
    fleet.optimizer.SGD(1, [b]).minimize(inner + a)
    assert step("a", "b") == [2 - 1, 3 - 2]


def test_a_refused_optimizer_leaves_the_earlier_ones(step):
    a, b = parameter("a"), parameter("b")
    loss = a + b
    fleet.optimizer.SGD(1, [a]).minimize(loss)
    for optimizer, message in [
        (fleet.optimizer.SGD(1), "already minimized for 'a'"),
        (fleet.optimizer.SGD(1, ["c"]), "'c' is not a parameter"),
        (fleet.optimizer.Adam(1, beta1=2, parameters=[b]), "'beta1'"),
    ]:
        with pytest.raises(fleet.CompileError, match=f"{__file__}:.*{message}"):
            optimizer.minimize(loss)
    assert step("a", "b") == [1, 2]


def test_a_program_with_several_optimizers_is_saved_and_loaded(executor, scope):
    a, b = parameter("a", 2), parameter("b", 3)
    fleet.optimizer.SGD(1, [a]).minimize(a * b)
    fleet.optimizer.SGD(0.5, [b]).minimize(-a * b)
    static.default_main_program().save("program.mlir")
    startup = static.Program()
    program = static.Program.load("program.mlir", startup)
    executor.run(startup)
    executor.run(program)
    assert [np.array(scope.find_var(name)).item() for name in "ab"] == [2 - 3, 3 + 1]


def test_a_rate_can_be_fed(step):
    fleet.optimizer.SGD(fleet.sum(static.data("rate", [None]))).minimize(parameter("w") * 1)
    assert step("w", feed={"rate": [0.25]}, steps=2) == [1.5]


def test_a_rate_can_be_set_before_minimize_and_between_steps():
    optimizer, executor = fleet.optimizer.SGD(8), static.Executor(fleet.CPUPlace(1))
    optimizer.set_lr(1)
    weight = parameter("set_by_hand")
    optimizer.minimize(weight * 1)
    executor.run(static.default_startup_program())
    executor.run()
    optimizer.set_lr(0.25)
    executor.run()
    assert (optimizer.get_lr(), np.array(weight.get_value()).item()) == (0.25, 0.75)


def test_thres_steps_lowers_the_decay_of_the_average(executor, scope, step):
    fleet.optimizer.SGD(1).minimize(parameter("w") * 1)
    average = static.ExponentialMovingAverage(0.9, fleet.full([1], 8, "int64"))
    average.update()
    assert step("w", steps=2) == [0]
    with average.apply(executor, need_restore=False):
        pass
    assert np.array(scope.find_var("w")) == pytest.approx(0.5 * 0.5 * 1 / (1 - 0.5**2))
    average.restore(executor)
    assert np.array(scope.find_var("w")) == 0
