"""Functions of each element."""

from fleet._core import Variable
from fleet._core import layers as _layers
from fleet.nn import functional as _functional
from fleet.nn.functional import log_sigmoid as logsigmoid
from fleet.nn.functional import selu, softsign, thresholded_relu
from fleet.nn.functional import tanhshrink as tanh_shrink
from fleet.tensor import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    ceil,
    cosh,
    lgamma,
    reciprocal,
    round,
    rsqrt,
    sign,
    sin,
    sinh,
    stanh,
    tan,
)
from fleet.tensor._arguments import Name as _Name


def relu6(x: Variable, threshold: float = 6.0, name: _Name = None) -> Variable:
    return _layers.clip(x, 0, threshold, name)


def brelu(x: Variable, t_min: float = 0.0, t_max: float = 24.0, name: _Name = None) -> Variable:
    return _layers.clip(x, t_min, t_max, name)


def soft_relu(x: Variable, threshold: float = 40.0, name: _Name = None) -> Variable:
    return _layers.softplus(_layers.clip(x, -threshold, threshold), name=name)


def softshrink(x: Variable, alpha: float | None = None) -> Variable:
    return _functional.softshrink(x, 0.5 if alpha is None else alpha)


def hard_shrink(x: Variable, threshold: float | None = None) -> Variable:
    return _functional.hardshrink(x, 0.5 if threshold is None else threshold)
