"""The parts of a Parameter that reach into a scope, or that look like a dict."""

from collections.abc import Iterator, MutableMapping
from typing import Any

import numpy as np

from fleet._core import Error, Parameter, Scope, Variable


def stored(variable: Variable, scope: Scope | None = None) -> Any:
    """The tensor of `variable` in `scope`, by default the global one."""
    from fleet.static import global_scope  # That module has layers, which have parameters.

    found = (global_scope() if scope is None else scope).find_var(variable.name)
    if found is None:
        raise Error(
            f"'{variable.name}' has no value in the scope; run the startup program first, or "
            "choose the first value with nn.initializer.Assign"
        )
    return found.get_tensor()


def as_values(value: Any) -> Any:
    """An array, which for a parameter is its value in the global scope."""
    return np.asarray(stored(value) if isinstance(value, Variable) else value)


def set_value(variable: Variable, value: Any, scope: Scope | None = None) -> None:
    values = as_values(value)
    if values.shape != variable.shape:
        raise ValueError(
            f"'{variable.name}' has shape {list(variable.shape)}, and cannot take a value of "
            f"shape {list(values.shape)}"
        )
    stored(variable, scope).set(values)


class OptimizeAttr(MutableMapping[str, float]):
    """A parameter's `optimize_attr`, whose one entry multiplies the optimizer's rate."""

    def __init__(self, parameter: Parameter) -> None:
        self._parameter = parameter

    def __getitem__(self, key: str) -> float:
        return {"learning_rate": self._parameter.learning_rate}[key]

    def __setitem__(self, key: str, value: float) -> None:
        if key != "learning_rate":
            raise KeyError(f"optimize_attr has only 'learning_rate', and not {key!r}")
        self._parameter.learning_rate = value

    def __delitem__(self, key: str) -> None:
        self[key] = 1

    def __iter__(self) -> Iterator[str]:
        return iter(["learning_rate"])

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return repr(dict(self))
