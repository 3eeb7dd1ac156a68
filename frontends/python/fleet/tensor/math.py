"""Arithmetic, and the functions that work element by element."""

import functools
import math as _math
from collections.abc import Callable, Sequence
from typing import Any

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    FLOATS,
    Name,
    Operand,
    checked,
    is_number,
    refuse,
    titled,
    variables_of,
)
from fleet.tensor._promotion import as_floats, as_type, as_variable, promoted
from fleet.tensor.creation import assign


def _unary(title: str, layer: Callable[[Variable], Variable]) -> Callable[..., Variable]:
    def function(x: Variable, name: Name = None) -> Variable:
        return layer(x)

    return titled(title, function)


def _of_floats(title: str, layer: Callable[[Variable], Variable]) -> Callable[..., Variable]:
    """Integers become float32 first."""
    return _unary(title, lambda x: layer(as_floats(x)))


def _binary(title: str, layer: Callable[[Any, Any], Variable]) -> Callable[..., Variable]:
    def function(x: Variable, y: Operand, name: Name = None) -> Variable:
        x, y = promoted(x, y)
        return layer(x, as_variable(y, x.dtype) if is_number(y) else y)

    return titled(title, function)


def _quotient(x: Variable, y: Variable) -> Variable:
    return (functions.divide if x.dtype in FLOATS else functions.truncate_divide)(x, y)


add = _binary("add", functions.add)
subtract = _binary("subtract", functions.subtract)
multiply = _binary("multiply", functions.multiply)
divide = _binary("divide", _quotient)
floor_divide = _binary("floor_divide", tensors.floor_divide)
remainder = mod = floor_mod = _binary("remainder", tensors.remainder)
maximum = _binary("maximum", functions.maximum)
minimum = _binary("minimum", functions.minimum)
fmax = _binary("fmax", functions.fmax)
fmin = _binary("fmin", functions.fmin)
heaviside = _binary("heaviside", functions.heaviside)
gcd = _binary("gcd", functions.gcd)
lcm = _binary("lcm", functions.lcm)
atan2 = _binary("atan2", functions.atan2)
hypot = _binary("hypot", functions.hypot)
ldexp = _binary("ldexp", functions.ldexp)
logaddexp = _binary("logaddexp", functions.log_add_exp)
nextafter = _binary("nextafter", functions.next_after)

abs = _unary("abs", functions.magnitude)
neg = _unary("neg", lambda x: functions.multiply(x, -1))
sign = _unary("sign", functions.sign)
sgn = _unary("sgn", functions.sign)
square = _unary("square", lambda x: functions.power(x, 2))
ceil = _unary("ceil", functions.ceil)
floor = _unary("floor", lambda x: layers.floor(x) if x.dtype in FLOATS else assign(x))
round = _unary("round", functions.round)
frac = _unary("frac", functions.frac)
conj = _unary("conj", assign)
isnan = _unary("isnan", functions.is_nan)
isinf = _unary("isinf", functions.is_inf)
isfinite = _unary("isfinite", functions.is_finite)

exp = _of_floats("exp", layers.exp)
expm1 = _of_floats("expm1", layers.expm1)
log = _of_floats("log", layers.log)
log1p = _of_floats("log1p", layers.log1p)
log2 = _of_floats("log2", functions.log2)
log10 = _of_floats("log10", functions.log10)
sqrt = _of_floats("sqrt", layers.sqrt)
rsqrt = _of_floats("rsqrt", functions.rsqrt)
reciprocal = _of_floats("reciprocal", lambda x: functions.divide(1, x))
sin = _of_floats("sin", layers.sin)
cos = _of_floats("cos", layers.cos)
tan = _of_floats("tan", functions.tan)
asin = _of_floats("asin", functions.asin)
acos = _of_floats("acos", functions.acos)
atan = _of_floats("atan", layers.atan)
sinh = _of_floats("sinh", functions.sinh)
cosh = _of_floats("cosh", functions.cosh)
tanh = _of_floats("tanh", layers.tanh)
asinh = _of_floats("asinh", functions.asinh)
acosh = _of_floats("acosh", functions.acosh)
atanh = _of_floats("atanh", functions.atanh)
deg2rad = _of_floats("deg2rad", lambda x: layers.scale(x, _math.pi / 180))
rad2deg = _of_floats("rad2deg", lambda x: layers.scale(x, 180 / _math.pi))
angle = _of_floats("angle", lambda x: as_type(x < 0, x.dtype) * _math.pi)
erf = _of_floats("erf", layers.erf)
erfinv = _of_floats("erfinv", functions.erfinv)
lgamma = _of_floats("lgamma", functions.lgamma)
digamma = _of_floats("digamma", lambda x: functions.polygamma(x, 0))
i0 = _of_floats("i0", lambda x: functions.bessel_i(x, 0, False))
i0e = _of_floats("i0e", lambda x: functions.bessel_i(x, 0, True))
i1 = _of_floats("i1", lambda x: functions.bessel_i(x, 1, False))
i1e = _of_floats("i1e", lambda x: functions.bessel_i(x, 1, True))


@checked
def pow(x: Variable, y: Operand, name: Name = None) -> Variable:
    """Integers stay integers if a number `y` is whole."""
    is_whole = isinstance(y, float) and y.is_integer()
    return functions.power(x, y) if is_whole else functions.power(*promoted(x, y))


@checked
def trunc(input: Variable, name: Name = None) -> Variable:
    return functions.trunc(input)


@checked
def polygamma(x: Variable, n: int, name: Name = None) -> Variable:
    return functions.polygamma(x, n)


@checked
def multigammaln(x: Variable, p: int, name: Name = None) -> Variable:
    return functions.multivariate_lgamma(x, p)


@checked
def logit(x: Variable, eps: float | None = None, name: Name = None) -> Variable:
    return functions.logit(x, eps or None)


@checked
def stanh(
    x: Variable, scale_a: float = 0.67, scale_b: float = 1.7159, name: Name = None
) -> Variable:
    return layers.scale(layers.tanh(layers.scale(x, scale_a)), scale_b)


@checked
def lerp(x: Variable, y: Variable, weight: Operand, name: Name = None) -> Variable:
    return functions.lerp(x, y, weight)


@checked
def frexp(x: Variable, name: Name = None) -> tuple[Variable, ...]:
    return tuple(functions.frexp(x))


@checked
def nan_to_num(
    x: Variable,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: Name = None,
) -> Variable:
    return functions.nan_to_num(x, nan, posinf, neginf)


def _setting(value: Operand, x: Variable) -> Variable:
    """A number or a Variable of one element, in the type of `x` and with no gradient."""
    result = as_variable(value, x.dtype)
    return tensors.reshape_to(tensors.detach(result), []) if isinstance(value, Variable) else result


@checked
def scale(
    x: Variable,
    scale: Operand = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: Name = None,
) -> Variable:
    if not isinstance(scale, Variable) and bias_after_scale:
        y = layers.scale(x, scale, bias)
    elif bias_after_scale:
        y = layers.scale(x * _setting(scale, x), 1, bias)
    else:
        y = layers.scale(x, 1, bias) * _setting(scale, x)
    return y if act is None else layers.elementwise_add(y, 0, act=act)


@checked
def clip(
    x: Variable, min: Operand | None = None, max: Operand | None = None, name: Name = None
) -> Variable:
    if isinstance(min, int | float) and isinstance(max, int | float) and min > max:
        refuse("clip", f"min cannot be above max, but they are {min} and {max}")
    y = assign(x) if min is None else functions.maximum(x, _setting(min, x))
    return y if max is None else functions.minimum(y, _setting(max, x))


@checked
def add_n(inputs: Variable | Sequence[Variable], name: Name = None) -> Variable:
    terms = variables_of([inputs] if isinstance(inputs, Variable) else inputs, "add_n")
    return functools.reduce(functions.add, terms[1:], assign(terms[0]))


@checked
def increment(x: Variable, value: float = 1.0, name: Name = None) -> Variable:
    """Adds to `x` itself, as `assign` does."""
    if any(size != 1 for size in x.shape):
        refuse("increment", f"x must have one element, but has shape {list(x.shape)}")
    return assign(functions.add(x, as_variable(value, x.dtype)), x)
