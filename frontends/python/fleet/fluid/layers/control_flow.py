"""Conditions and loops."""

from fleet import tensor as _tensor
from fleet._core import Variable
from fleet.static.nn import case, cond, py_func, switch_case, while_loop
from fleet.static.nn.own_ops import Print


def increment(x: Variable, value: float = 1.0, in_place: bool = True) -> Variable:
    return _tensor.increment(x if in_place else _tensor.assign(x), value)
