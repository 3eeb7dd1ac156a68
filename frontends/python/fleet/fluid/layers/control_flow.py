"""Conditions and loops."""

from fleet import tensor as _tensor
from fleet._core import Variable
from fleet.static.nn import cond


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    return _tensor.increment(x if in_place else _tensor.assign(x), value)
