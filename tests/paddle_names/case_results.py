"""Stores the results of cases, and compares Fleet's with the stored ones."""

import functools
import json

import numpy as np
from case_registry import FOLDER
from case_running import map_leaves
from safetensors import safe_open
from safetensors.numpy import save_file

TOLERANCES = {"float32": (1e-4, 1e-5), "float16": (4e-3, 4e-3), "bfloat16": (3e-2, 3e-2)}
MIN_SAMPLES = 2000
ARRAY = "@array "


def recording_of(file):
    return FOLDER / "recordings" / f"{file.stem}.safetensors"


def save(file, results):
    """The metadata hold the results as JSON, in which each array is a reference."""
    arrays = {}

    def store(leaf):
        if not isinstance(leaf, np.ndarray):
            return leaf
        arrays[str(len(arrays))] = leaf.copy(order="C")
        return f"{ARRAY}{len(arrays) - 1}"

    text = json.dumps(map_leaves(store, results), separators=(",", ":"))
    save_file(arrays, recording_of(file), {"results": text})
    recording_of(file).chmod(0o644)


@functools.cache
def load(file):
    if not recording_of(file).exists():
        return {}
    with safe_open(recording_of(file), "numpy") as stored:

        def fetch(leaf):
            is_array = isinstance(leaf, str) and leaf.startswith(ARRAY)
            return stored.get_tensor(leaf.removeprefix(ARRAY)) if is_array else leaf

        return map_leaves(fetch, json.loads(stored.metadata()["results"]))


def shares_below(values, points):
    return np.searchsorted(np.sort(values, axis=None), points) / values.size


def summarize(leaf):
    """A large random array as the shares of its values below and above each decile."""
    if not isinstance(leaf, np.ndarray):
        return leaf
    assert leaf.size >= MIN_SAMPLES, f"a random array needs {MIN_SAMPLES} values, not {leaf.size}"
    deciles = np.quantile(leaf.astype(float), np.linspace(0, 1, 11), method="nearest")
    points = np.concatenate([deciles + side * (1e-5 * abs(deciles) + 1e-7) for side in (-1, 1)])
    table = np.stack([points, shares_below(leaf, points)])
    return {"distribution": table, "shape": list(leaf.shape), "dtype": leaf.dtype.name}


def compare_distribution(actual, expected, where):
    assert [list(actual.shape), actual.dtype.name] == [expected["shape"], expected["dtype"]], where
    points, shares = expected["distribution"]
    allowed = 4.5 * np.sqrt(2 * shares * (1 - shares) / actual.size) + 15 / actual.size
    found = shares_below(actual, points)
    assert np.all(abs(found - shares) <= allowed), (
        f"{where}: the shares of values below {points} are {found}, not {shares}"
    )


def coarsest_type(tree):
    text = str(map_leaves(lambda leaf: None, tree))
    return next((name for name in ("bfloat16", "float16") if f"'{name}'" in text), "float32")


def compare(actual, expected, where, precision="float32"):
    rtol, atol = TOLERANCES[precision]
    if isinstance(expected, dict) and "distribution" in expected:
        compare_distribution(actual, expected, where)
    elif isinstance(expected, dict):
        assert isinstance(actual, dict), f"{where} is {actual}, not {expected}"
        assert actual.keys() == expected.keys(), f"{where} has {[*actual]}, not {[*expected]}"
        for key, value in expected.items():
            compare(actual[key], value, f"{where}[{key}]", key if key in TOLERANCES else precision)
    elif isinstance(expected, list):
        assert isinstance(actual, list), f"{where} is {actual}, not {expected}"
        assert len(actual) == len(expected), f"{where} has {len(actual)} items, not {len(expected)}"
        for index, value in enumerate(expected):
            compare(actual[index], value, f"{where}[{index}]", precision)
    elif isinstance(expected, np.ndarray):
        assert isinstance(actual, np.ndarray), f"{where} is {actual}, not an array"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
            f"{where} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
        )
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=where)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=where)
    elif isinstance(expected, float):
        assert isinstance(actual, int | float), f"{where} is {actual!r}, not {expected}"
        np.testing.assert_allclose(actual, expected, rtol, 1e-9, err_msg=where)
    else:
        assert not isinstance(actual, np.ndarray), f"{where} is an array, not {expected!r}"
        assert actual == expected, f"{where} is {actual!r}, not {expected!r}"
