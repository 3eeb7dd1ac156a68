"""Metrics over all trainers. Each argument is an array, or a variable of the scope or its name."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import fleet
from fleet._core import Scope, Variable
from fleet.distributed.fleet.base.util_factory import UtilBase

_Value = Variable | str | ArrayLike
_Scope = Scope | None
_Util = UtilBase | None


def _reduce(value: _Value, mode: str, scope: _Scope, util: _Util) -> NDArray[Any]:
    own: Any = value
    if isinstance(value, Variable | str):
        name = value if isinstance(value, str) else value.name
        own = (fleet.static.global_scope() if scope is None else scope).find_var(name)
        if own is None:
            raise ValueError(f"the scope has no variable '{name}'; fetch it, and pass the array")
        own = own.get_tensor()
    return np.asarray((util or UtilBase()).all_reduce(np.array(own), mode))


def sum(input: _Value, scope: _Scope = None, util: _Util = None) -> NDArray[Any]:
    return _reduce(input, "sum", scope, util)


def max(input: _Value, scope: _Scope = None, util: _Util = None) -> NDArray[Any]:
    return _reduce(input, "max", scope, util)


def min(input: _Value, scope: _Scope = None, util: _Util = None) -> NDArray[Any]:
    return _reduce(input, "min", scope, util)


def auc(stat_pos: _Value, stat_neg: _Value, scope: _Scope = None, util: _Util = None) -> float:
    """From the counts of `static.auc`. It is 0.5 unless the samples have both classes."""
    positive, negative = (
        np.atleast_2d(sum(counts, scope, util))[0].astype(float) for counts in (stat_pos, stat_neg)
    )
    pairs = positive.sum() * negative.sum()
    # A positive sample beats the negative ones of lower buckets, and half of those in its own.
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else 0.5


def _ratio(amount: _Value, count: _Value, scope: _Scope, util: _Util) -> float:
    return float(sum(amount, scope, util).flat[0]) / float(sum(count, scope, util).flat[0])


def mae(abserr: _Value, total_ins_num: _Value, scope: _Scope = None, util: _Util = None) -> float:
    return _ratio(abserr, total_ins_num, scope, util)


def mse(sqrerr: _Value, total_ins_num: _Value, scope: _Scope = None, util: _Util = None) -> float:
    return _ratio(sqrerr, total_ins_num, scope, util)


def rmse(sqrerr: _Value, total_ins_num: _Value, scope: _Scope = None, util: _Util = None) -> float:
    return math.sqrt(_ratio(sqrerr, total_ins_num, scope, util))


def acc(correct: _Value, total: _Value, scope: _Scope = None, util: _Util = None) -> float:
    return _ratio(correct, total, scope, util)
