"""What assignments and gradients see within a step."""

import numpy as np
import pytest

import fleet
from fleet import static

X = np.array([[1, 2]], "float32")


def linear():
    ones = fleet.ParamAttr(initializer=fleet.nn.initializer.Constant(1))
    return fleet.nn.Linear(2, 1, ones, False), static.data("x", [None, 2])


def test_weights_are_clipped_in_a_second_program_and_not_after_minimize(executor):
    layer, x = linear()
    copy = static.create_global_var([2, 1], 0, "float32")
    fleet.optimizer.SGD(1).minimize(layer(x).sum())
    for value, target in [(fleet.zeros([2, 1]), layer.weight), (layer.weight * 0.5, copy)]:
        with pytest.raises(fleet.CompileError, match="a program of its own"):
            fleet.assign(value, target)
    clipping = static.Program()
    with static.program_guard(clipping):
        fleet.assign(layer.weight.clip(-0.5, 0.5), layer.weight)
    executor.run(static.default_startup_program())
    executor.run(feed={"x": X})
    assert executor.run(clipping, fetch_list=[layer.weight])[0].tolist() == [[0], [-0.5]]


def test_a_detached_value_can_have_a_gradient_that_goes_no_further(executor):
    layer, x = linear()
    y = layer(x).detach()
    y.stop_gradient = False
    loss = (y * y).sum() + layer(x).sum()
    gradients = static.gradients([loss], [y, layer.weight])
    executor.run(static.default_startup_program())
    found = executor.run(feed={"x": X}, fetch_list=gradients)
    assert [each.tolist() for each in found] == [[[6]], [[1], [2]]]


def test_an_open_size_is_not_taken_for_the_batch():
    with pytest.raises(fleet.CompileError, match=r"from shape\(x\)"):
        fleet.zeros(static.data("x", [None, None, 4]).shape)


def test_no_parameters_are_not_all_parameters():
    with pytest.raises(ValueError, match="parameters is empty"):
        fleet.optimizer.SGD(1, parameters=[])
