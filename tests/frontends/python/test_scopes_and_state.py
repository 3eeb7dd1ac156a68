"""Which scope an executor uses, what it takes and gives, and state dicts."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import fleet
from fleet import fluid, static

X = np.float32([[1], [2]])


def line():
    y = static.nn.fc(static.data("x", [None, 1]), 1, weight_attr="w", bias_attr=False)
    return y, static.default_startup_program()


def test_only_an_executor_without_a_scope_follows_the_guard(executor, scope):
    (y, startup), inner, following = line(), static.Scope(), static.Executor("cpu")
    with static.scope_guard(inner):
        for each, value in ((following, 2), (executor, 3)):
            each.run(startup)
            (inner if each is following else scope).var("w").set([[value]])
            assert each.run(feed={"x": X}, fetch_list=y)[0].tolist() == (value * X).tolist()
    assert static.global_scope() != inner
    assert following.run(feed={"x": X}, fetch_list="w", scope=scope)[0] == 3
    following.close()
    with pytest.raises(RuntimeError, match="closed"):
        following.run(startup)


def test_feeds_may_be_listed_and_may_lack_a_last_size(executor):
    y, startup = line()
    executor.run(startup)
    (expected,) = executor.run(feed={"x": X}, fetch_list=[y])
    for feed in ({"x": X[:, 0]}, {"x": X[..., None]}, [{"x": X[:1]}, {"x": X[1:]}]):
        np.testing.assert_array_equal(executor.run(feed=feed, fetch_list=[y])[0], expected)


def test_an_input_cannot_be_declared_again_in_another_way():
    static.data("x", [None, 2])
    for options in ({"shape": [None, 3]}, {"dtype": "int64"}, {"lod_level": 1}):
        with pytest.raises(fleet.CompileError, match="already has a variable 'x'"):
            static.data(**{"name": "x", "shape": [None, 2]} | options)


def test_a_state_dict_with_a_wrong_shape_sets_nothing(executor, scope):
    static.nn.fc(line()[0], 2, weight_attr="v")
    executor.run(static.default_startup_program())
    main, before = static.default_main_program(), np.array(scope.find_var("w"))
    with pytest.raises(ValueError, match=r"'v' has shape \[1, 2\], not \[2, 1\]"):
        main.set_state_dict({"w": before + 1, "v": X}, scope)
    with pytest.warns(UserWarning, match="no variables .'other'"):
        main.set_state_dict({"other": X}, scope)
    assert np.array(main.state_dict(scope=scope)["w"]) == before


def test_a_state_dict_has_the_optimizers_state(executor, scope):
    fleet.optimizer.Momentum(0.1).minimize(fleet.mean(line()[0]))
    executor.run(static.default_startup_program())
    main, states = static.default_main_program(), []
    for _ in range(2):
        executor.run(feed={"x": X})
        fleet.save(main.state_dict(scope=scope), f"{len(states)}.pdparams")
        states.append(np.array(scope.find_var("w")))
    main.set_state_dict(fleet.load("0.pdparams"), scope)
    assert executor.run(feed={"x": X}, fetch_list=["w"])[0] == states[1]


def test_load_refuses_a_file_that_names_a_function():
    Path("state").write_bytes(pickle.dumps({"w": os.getcwd}))
    with pytest.raises(ValueError, match=r"arrays and plain values, not posix\.getcwd"):
        fleet.load("state")


class PaddlesTensor:
    def __init__(self, values):
        self.values = values

    def __reduce__(self):
        return tuple, (("linear_0.w_0", self.values),)


@pytest.mark.parametrize("protocol", [2, 4])
def test_load_gives_arrays_for_the_tensors_in_paddles_checkpoints(protocol):
    bits = np.uint16([0x3FC0, 0xC000])
    saved = {"model": {"w": PaddlesTensor(X)}, "halves": [PaddlesTensor(bits)], "size": ("a", 1)}
    Path("state").write_bytes(pickle.dumps(saved, protocol))
    wanted = {"model": {"w": X}, "halves": [np.float32([1.5, -2])], "size": ("a", 1)}
    np.testing.assert_equal(fleet.load("state"), wanted)
    Path("state").write_bytes(pickle.dumps({"w": bits, "StructuredToParameterName@@": {"w": "w"}}))
    np.testing.assert_equal(fleet.load("state"), {"w": np.float32([1.5, -2])})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (pickle.dumps({"w": X})[:-9], "is truncated"),
        (b"PK\3\4", "is a zip archive"),
        (b"version https://git-lfs.github.com/spec/v1", "is a pointer of Git LFS"),
    ],
    ids=["empty", "cut", "zip", "lfs"],
)
def test_load_names_a_file_that_it_cannot_read(data, cause):
    Path("state").write_bytes(data)
    with pytest.raises(ValueError, match=f"state {cause}"):
        fleet.load("state")


def test_fluids_reductions_are_fetched_as_vectors(executor):
    x = fluid.layers.data("x", [1])
    fetches = [fluid.layers.mean(x) * 2, fleet.mean(x)]
    old, new = executor.run(feed={"x": X}, fetch_list=fetches)
    assert (np.array(old)[0], float(old), f"{old:.1f}", new.shape) == (3, 3, "3.0", ())


def test_fluid_saves_and_loads_chosen_variables(executor, scope):
    static.nn.fc(line()[0], 2, weight_attr="v")
    executor.run(static.default_startup_program())
    saved = np.array(scope.find_var("w"))
    fluid.io.save_params(executor, "saved")
    scope.var("w").set(saved + 1)
    scope.var("v").set([[5, 6]])
    fluid.io.load_vars(executor, "saved", predicate=lambda var: var.name == "w")
    assert np.array(scope.find_var("w")) == saved
    assert np.array(scope.find_var("v")).tolist() == [[5, 6]]
