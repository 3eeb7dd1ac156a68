"""Mish, an op that has only a decomposition and a row in the table of elementwise ops."""

import numpy as np
import onnxruntime
import pytest
from harness import NOTICEABLE, SERVERS, TOLERANCE, distance, norm
from inline_models import divided_parameters, tensor, trained

import fleet
from fleet import fluid, static
from fleet.nn import functional

X = np.array([[-100, -20, -5, -1, 0, 0.5, 1.5, 5, 19, 21, 100]])


def expected(x, threshold=20):
    """The value and the slope by Paddle's formula, in float64."""
    curve = np.tanh(np.where(x > threshold, x, np.logaddexp(0, x)))
    inner = np.where(x > threshold, 1, 1 / (1 + np.exp(-x)))
    return x * curve, curve + x * (1 - curve**2) * inner


@pytest.mark.parametrize(
    ("function", "threshold"),
    [
        (functional.mish, 20),
        (lambda x: fluid.layers.elementwise_add(x, 0, act="mish"), 20),
        (lambda x: fluid.layers.mish(x, threshold=1), 1),
    ],
    ids=["functional", "act", "threshold"],
)
def test_the_value_and_the_slope_are_the_formulas(function, threshold, executor, scope):
    y = function(fleet.create_parameter(X.shape, "float32", "x"))
    fleet.optimizer.SGD(0).minimize(fleet.sum(y))
    executor.run(static.default_startup_program())
    scope.find_var("x").set(np.float32(X))
    results = executor.run(fetch_list=[y, "x@GRAD"])
    np.testing.assert_allclose(results, expected(X, threshold), 1e-5, 1e-6)


def test_onnx_gets_the_decomposition(scope):
    x = static.data("x", [None, X.shape[1]])
    fleet.export_onnx("model.onnx", [x], [functional.mish(x)], scope=scope)
    session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(
        session.run(None, {"x": np.float32(X)})[0], expected(X)[0], 1e-5, 1e-6
    )


MODEL = """
def model(x):
    return layers.fc(layers.fc(x, 7, act="mish", name="hidden"), 5, name="output")
"""


def test_each_strategy_computes_what_one_process_does():
    first, alone = trained(MODEL, {}, steps=0), trained(MODEL, {})
    assert distance(alone, first) > NOTICEABLE
    assert 0 < norm(trained(MODEL, {"amp": True}), alone) < 0.02 * norm(alone, first)
    assert distance(trained(MODEL, {"min_block_size": 4}, SERVERS), alone) < TOLERANCE

    sharding = {"sharding": True, "sharding_configs": {"sharding_degree": 2, "stage": 3}}
    assert distance(trained(MODEL, sharding, (2, 0)), alone) < TOLERANCE
    assert divided_parameters() == alone.keys()

    assert distance(trained(MODEL, tensor(2), (2, 0)), alone) < TOLERANCE
    assert divided_parameters() == {"hidden.w_0", "hidden.b_0", "output.w_0"}
