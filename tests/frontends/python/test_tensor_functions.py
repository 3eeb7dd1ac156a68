"""What the comparisons with Paddle leave out: NumPy's indexing, refusals, names and settings."""

import numpy as np
import pytest

import fleet
from fleet import static

VALUES = np.arange(60, dtype="float32").reshape(3, 4, 5)
ROWS, GRID = np.array([2, -3]), np.array([[0, -1], [1, 2]])
INDICES = [
    np.s_[-2, ..., 1:],
    np.s_[1:, :-1, ::-2],
    np.s_[::-1, -3:3, None],
    np.s_[:, 2::-1, -9:9:3],
    np.s_[:, -1:0:-2],
    np.s_[:, 1::2, :-1:2],
    np.s_[:, 1:3, -2:],
    np.s_[ROWS],
    np.s_[:, GRID, ROWS],
    np.s_[ROWS, 1:, GRID],
    np.s_[:, ROWS, None, ROWS],
    np.s_[..., [True, False, True, False, False]],
    np.s_[()],
]


@pytest.mark.parametrize("shape", [[None, 4, 5], [None, None, 5]], ids=["fixed", "open"])
def test_items_are_read_and_set_as_in_numpy(executor, shape):
    x = static.data("x", shape)
    reads = [x[index] for index in INDICES]
    writes = [static.setitem(x, index, -read) for index, read in zip(INDICES, reads, strict=True)]
    found = executor.run(feed={"x": VALUES}, fetch_list=reads + writes)
    for index, read, written in zip(INDICES, found, found[len(reads) :], strict=False):
        expected = VALUES.copy()
        expected[index] *= -1
        np.testing.assert_array_equal(read, VALUES[index], str(index), strict=True)
        np.testing.assert_array_equal(written, expected, str(index), strict=True)


def test_setting_an_item_changes_only_the_later_uses(executor):
    x = static.data("x", [None, 4, 5]) + 0
    before = x * 2
    x[:, 0] = 1
    x[x[:, :, 0] > 20, 2:] = [7, 8, 9]
    x[1] += 100
    expected = VALUES.copy()
    expected[:, 0] = 1
    expected[expected[:, :, 0] > 20, 2:] = [7, 8, 9]
    expected[1] += 100
    found = executor.run(feed={"x": VALUES}, fetch_list=[before, x])
    np.testing.assert_array_equal(found, [VALUES * 2, expected])


def test_a_coordinate_outside_its_axis_stops_the_step(executor):
    picked = fleet.gather_nd(fleet.to_tensor(VALUES), static.data("places", [None, 2], "int64"))
    with pytest.raises(fleet.Error, match="4"):
        executor.run(feed={"places": [[0, 4]]}, fetch_list=[picked])


def test_operators_take_arrays_and_numbers_on_either_side(executor):
    n = static.data("n", [None, 2], "int64")
    found = [7 // n, 7 % n, 6 & n, abs(-n), np.float32(0.5) * n, np.array([1, 2]) - n, n + 2**60]
    values = [own.tolist() for (own,) in executor.run(feed={"n": [[2, -3]]}, fetch_list=found)]
    assert values == [[3, -3], [1, -2], [2, 4], [2, 3], [1, -1.5], [-1, 5], [2**60 + 2, 2**60 - 3]]
    assert n not in [None, "n"]
    assert isinstance(n, fleet.Tensor)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fleet.sin([1.0]), r"sin: x must be a Variable, not \[1.0\]"),
        (lambda x: fleet.sum(x, 1.5), "axis: 1.5 is no integer"),
        (lambda x: fleet.concat([x, 1]), "concat: .* is no list of Variables"),
        (lambda x: fleet.cast(x, "float64"), "Fleet lacks float64 tensors; use float32"),
        (lambda x: fleet.flip(x, [1, -1]), "flip: axis 1 is named twice"),
        (lambda x: fleet.split(x, [1, 1], 1), r"split: cannot cut 3 positions into \[1, 1\]"),
        (lambda x: fleet.transpose(x, [0]), "transpose: perm must name each axis"),
        (lambda x: fleet.topk(x, "2"), "k must be None or an integer"),
        (lambda x: fleet.where(x > 0), "whose shape depends on the data"),
        (lambda x: fleet.zeros([x.argmax()]), "zeros: Fleet lacks sizes that depend on the data"),
        (lambda x: fleet.uniform([1], seed=3), "uniform: Fleet lacks a seed for one op"),
        (lambda x: fleet.full([2], None), "None is no number"),
        (lambda x: x[:, 3], "position 3 is outside an axis of size 3"),
        (lambda x: x[0, 0, 0], r"too many indices for shape \[batch, 3\]"),
        (lambda x: x[x > 0], "Fleet lacks masks as indices"),
        (lambda x: x[: x.argmax()], "Fleet lacks slices whose size depends on the data"),
        (lambda x: static.setitem(x, x > 0, [1, 2]), "the same for all that a mask picks"),
        (lambda x: list(x), "the first size of .* is not fixed"),
    ],
)
def test_a_wrong_call_is_refused_with_its_line(call, message):
    line = f"test_tensor_functions.py:{call.__code__.co_firstlineno}"
    with pytest.raises((TypeError, ValueError), match=f"{line}.*{message}"):
        call(static.data("x", [None, 3]))


def test_a_result_takes_its_name_by_position_or_keyword():
    x = static.data("x", [None, 3])
    assert fleet.tan(x, "first").name == "first.tmp_0"
    assert [y.name for y in fleet.topk(x, 2, name="best")] == ["best.tmp_0", "best.tmp_1"]


def test_what_has_no_effect_in_paddle_says_so():
    x = static.data("x", [None, 3])
    with pytest.warns(UserWarning, match="exp_ is exp"):
        assert x.exp_() is not x
    with pytest.warns(UserWarning, match="does not stop the gradients"), fleet.no_grad():
        assert not fleet.is_grad_enabled()
    assert fleet.is_grad_enabled()


def test_the_flag_for_nan_reaches_later_executors():
    root = fleet.sqrt(static.data("x", [None]))
    fleet.set_flags({"FLAGS_check_nan_inf": True})
    try:
        executor = static.Executor(fleet.CPUPlace(1))
    finally:
        fleet.set_flags({"FLAGS_check_nan_inf": False})
    with pytest.raises(fleet.Error, match="sqrt"):
        executor.run(feed={"x": [-1.0]}, fetch_list=[root])
