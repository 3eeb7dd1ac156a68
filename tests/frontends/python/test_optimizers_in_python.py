"""The optimizers' functions, which the package builds from the compiler's definitions."""

import inspect

import pytest

import fleet
from fleet import fluid, static

REST = "*, weight_decay=None, regularization=None, grad_clip=None"
ADAM = "beta1=0.9, beta2=0.999, epsilon=1e-08"
ARGUMENTS = {
    "SGD": REST,
    "Momentum": f"momentum=0.9, use_nesterov=False, {REST}",
    "Adam": f"{ADAM}, lazy_mode=False, {REST}",
    "AdamW": f"{ADAM}, *, weight_decay=0.01, lazy_mode=False, grad_clip=None",
    "Adagrad": f"epsilon=1e-06, initial_accumulator_value=0.0, {REST}",
    "Adadelta": f"epsilon=1e-06, rho=0.95, {REST}",
    "RMSProp": f"rho=0.95, epsilon=1e-06, momentum=0.0, centered=False, {REST}",
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_optimizer_has_paddles_names_and_arguments(name):
    function = getattr(fleet.optimizer, name)
    assert str(inspect.signature(function)).startswith(f"(learning_rate=0.001, {ARGUMENTS[name]})")
    assert function.__name__ == name
    assert (
        getattr(fluid.optimizer, name) is getattr(fluid.optimizer, f"{name}Optimizer") is function
    )


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"beta": 0.9}, TypeError, r"Adam\(\): got an unexpected keyword argument 'beta'"),
        ({"beta1": "high"}, TypeError, "beta1 must be a number, not 'high'"),
        ({"lazy_mode": "yes"}, TypeError, "lazy_mode must be a bool, not 'yes'"),
        ({"learning_rate": "low"}, TypeError, "a learning rate is a number"),
        ({"parameters": []}, ValueError, "supports only parameters=None"),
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


def test_arguments_reach_the_update(executor):
    weight = static.create_parameter(
        [1], "float32", "w", default_initializer=fleet.nn.initializer.Constant(2)
    )
    clip = fleet.nn.ClipGradByValue(3)
    optimizer = fleet.optimizer.Momentum(0.5, 0.25, True, weight_decay=0.5, grad_clip=clip)
    optimizer.minimize(fleet.sum(weight * 10))
    executor.run(static.default_startup_program())
    executor.run()
    gradient = 3 + 0.5 * 2
    assert executor.run(fetch_list=[weight])[0] == 2 - 0.5 * (gradient + 0.25 * gradient)
