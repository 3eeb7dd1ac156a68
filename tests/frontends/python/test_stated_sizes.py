"""A first size that a script states as a number."""

import copy

import numpy as np

import fleet
from fleet import static


def test_the_shape_shows_it_and_arithmetic_uses_it(executor):
    x = static.data("x", [2, 3])
    y = fleet.concat([x, x]) * 2
    assert (x.shape, y.shape, x.T.shape) == ((2, 3), (4, 3), (3, 2))
    assert copy.deepcopy(y.shape) == (4, 3)
    values = np.arange(6, dtype="float32").reshape(2, 3)
    results = [x / x.shape[0], x[: x.shape[0]], x[x.shape[0] - 1], sum(row for row in x)]
    found = executor.run(feed={"x": values}, fetch_list=results)
    for own, expected in zip(found, [values / 2, values, values[1], values.sum(0)], strict=True):
        np.testing.assert_array_equal(own, expected)


def test_as_a_size_it_is_the_batch_of_each_step(executor):
    x = static.data("x", [4, 2, 3])
    batch = x.shape[0]
    results = [x.reshape([batch, -1]), x.reshape([batch * 2, -1]), fleet.zeros([batch, 5])]
    found = executor.run(feed={"x": np.ones((3, 2, 3), "float32")}, fetch_list=results)
    assert [each.shape for each in found] == [(3, 6), (6, 3), (3, 5)]


def test_it_shows_only_in_what_comes_from_inputs_that_state_it():
    stated, unstated = static.data("stated", [8, 3]), static.data("open", [None, 3])
    assert [(stated * 2).shape, (unstated * 2).shape] == [(8, 3), (-1, 3)]
