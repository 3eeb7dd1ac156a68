"""Ops that move elements, at sizes where threads and tiles divide the work unevenly."""

import itertools

import numpy as np
import pytest

import fleet
from fleet import static

RANDOM = np.random.default_rng(0)


@pytest.fixture
def executor(scope):
    return static.Executor(fleet.CPUPlace(2), scope=scope)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_transpositions(executor, dtype):
    x, y = static.data("x", [None, 33, 48], dtype), static.data("y", [None, 48, 33], dtype)
    orders = list(itertools.permutations(range(3)))[1:]
    results = [fleet.maximum(x.transpose([0, 2, 1]), y), *map(x.transpose, map(list, orders))]
    for batch in (1, 16, 53):
        one, other = RANDOM.integers(0, 256, (2, batch, 33, 48)).astype(dtype)
        other = other.reshape(batch, 48, 33)
        found = executor.run(feed={"x": one, "y": other}, fetch_list=results)
        expected = [np.maximum(one.swapaxes(1, 2), other), *map(one.transpose, orders)]
        for own, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(own, wanted, strict=True)


@pytest.mark.parametrize("index", [np.s_[:, ::-1], np.s_[:, 90:3:-1], np.s_[:, 1::3]])
def test_gradients_of_strided_slices(executor, index):
    x = static.data("x", [None, 99])
    x.stop_gradient = False
    values = RANDOM.standard_normal((700, 99), "float32")
    gradient = static.gradients([(x[index] * x[index]).sum()], [x])
    expected = np.zeros_like(values)
    expected[index] = 2 * values[index]
    np.testing.assert_array_equal(
        executor.run(feed={"x": values}, fetch_list=gradient)[0], expected
    )


def test_the_first_wrong_position_is_named_and_the_next_step_runs(executor):
    x, at = static.data("x", [None, 64]), static.data("at", [None, 64], "int64")
    y = fleet.take_along_axis(x, at, 1)
    values = RANDOM.standard_normal((1000, 64), "float32")
    positions = RANDOM.integers(-64, 64, (1000, 64))
    wrong = positions.copy()
    wrong[[700, 900], 5] = [64, -65]
    with pytest.raises(fleet.Error, match="index 64 of sample 700"):
        executor.run(feed={"x": values, "at": wrong}, fetch_list=[y])
    (found,) = executor.run(feed={"x": values, "at": positions}, fetch_list=[y])
    np.testing.assert_array_equal(found, np.take_along_axis(values, positions, 1))


def test_a_reshaped_result_replaces_a_variable_that_it_reads_across(executor, scope):
    kept = static.create_global_var([400 * 400], 0, "float32", persistable=True)
    before = kept * 1
    fleet.assign(kept.reshape([400, 400]).T.reshape([-1]), kept)
    executor.run(static.default_startup_program())
    values = RANDOM.standard_normal(400 * 400, "float32")
    scope.var(kept.name).get_tensor().set(values)
    found = executor.run(fetch_list=[before, kept])
    np.testing.assert_array_equal(found, [values, values.reshape(400, 400).T.ravel()])
