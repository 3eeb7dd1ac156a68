"""A Variable's indexing, and its methods, which are the functions of `fleet.tensor`."""

import sys
from functools import partial
from typing import Any

from fleet import tensor
from fleet._core import Variable, layers


def method(x: Variable, name: str) -> Any:
    if name.startswith("_") or not callable(function := getattr(tensor, name, None)):
        raise AttributeError(f"a Variable has no attribute '{name}'")
    return partial(function, x)


def index(x: Variable, given: Any) -> Variable:
    items = list(given) if isinstance(given, tuple) else [given]
    if any(not isinstance(item, int | slice | None) and item is not ... for item in items):
        raise TypeError("an index has numbers, slices, None and an ellipsis; see fluid.layers.take")
    rest = len(x.shape) - sum(isinstance(item, int | slice) for item in items)
    axis = 0
    for item in items:
        if item is ...:
            axis += rest
        elif item is None:
            x, axis = layers.unsqueeze(x, axis), axis + 1
        elif isinstance(item, int):
            x = layers.squeeze(layers.slice(x, [axis], [item], [item + 1 or sys.maxsize]), axis)
        elif item.step not in (None, 1):
            raise ValueError("a slice's step must be 1")
        else:
            if item.start or item.stop is not None:
                end = sys.maxsize if item.stop is None else item.stop
                x = layers.slice(x, [axis], [item.start or 0], [end])
            axis += 1
    return x
