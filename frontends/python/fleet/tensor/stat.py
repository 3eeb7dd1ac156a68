"""Reductions, statistics and running results."""

from collections.abc import Callable, Sequence

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    Axes,
    DTypeLike,
    Name,
    Operand,
    checked,
    dim_of,
    dtype_name,
    reduced_axes,
    refuse,
    titled,
)
from fleet.tensor._promotion import as_type

_Reducer = Callable[[Variable, list[int], bool], Variable]


def _reduction(title: str, layer: _Reducer) -> Callable[..., Variable]:
    def function(
        x: Variable, axis: Axes = None, keepdim: bool = False, name: Name = None
    ) -> Variable:
        return layer(x, reduced_axes(x, axis), bool(keepdim))

    return titled(title, function)


def _summation(title: str, layer: _Reducer) -> Callable[..., Variable]:
    def function(
        x: Variable,
        axis: Axes = None,
        dtype: DTypeLike = None,
        keepdim: bool = False,
        name: Name = None,
    ) -> Variable:
        """By default, the sum of integers or booleans is int64."""
        total = layer(_typed(x, dtype), reduced_axes(x, axis), bool(keepdim))
        return _typed(total, dtype)

    return titled(title, function)


def _typed(x: Variable, dtype: DTypeLike) -> Variable:
    return as_type(x, dtype_name(dtype, x.dtype))


sum = _summation("sum", layers.reduce_sum)
nansum = _summation("nansum", functions.nan_sum)
mean = _reduction("mean", layers.reduce_mean)
nanmean = _reduction("nanmean", functions.nan_mean)
max = _reduction("max", functions.reduce_max_to_each)
min = _reduction("min", functions.reduce_min_to_each)
amax = _reduction("amax", layers.reduce_max)
amin = _reduction("amin", layers.reduce_min)
all = _reduction("all", functions.reduce_all)
any = _reduction("any", functions.reduce_any)
logsumexp = _reduction("logsumexp", functions.log_sum_exp)
count_nonzero = _reduction("count_nonzero", lambda x, *how: layers.reduce_sum(x != 0, *how))
median = _reduction("median", lambda x, *how: functions.quantile(x, 0.5, False, *how))
nanmedian = _reduction("nanmedian", lambda x, *how: functions.quantile(x, 0.5, True, *how))


@checked
def prod(
    x: Variable,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike = None,
    name: Name = None,
) -> Variable:
    x = _typed(x, dtype)
    return as_type(functions.reduce_prod(x, reduced_axes(x, axis), keepdim), x.dtype)


@checked
def var(
    x: Variable, axis: Axes = None, unbiased: bool = True, keepdim: bool = False, name: Name = None
) -> Variable:
    return functions.variance(x, int(unbiased), reduced_axes(x, axis), keepdim)


@checked
def std(
    x: Variable, axis: Axes = None, unbiased: bool = True, keepdim: bool = False, name: Name = None
) -> Variable:
    return layers.sqrt(var(x, axis, unbiased, keepdim))


def _quantiles(
    x: Variable, q: float | Sequence[float], skips_nan: bool, axis: Axes, keepdim: bool
) -> Variable:
    shares = q if isinstance(q, Sequence) else [q]
    found = [
        functions.quantile(x, own, skips_nan, reduced_axes(x, axis), keepdim) for own in shares
    ]
    return found[0] if len(found) == 1 else layers.stack(found)


@checked
def quantile(
    x: Variable, q: float | Sequence[float], axis: Axes = None, keepdim: bool = False
) -> Variable:
    return _quantiles(x, q, False, axis, keepdim)


@checked
def nanquantile(
    x: Variable, q: float | Sequence[float], axis: Axes = None, keepdim: bool = False
) -> Variable:
    return _quantiles(x, q, True, axis, keepdim)


@checked
def histogram(
    input: Variable, bins: int = 100, min: float = 0, max: float = 0, name: Name = None
) -> Variable:
    return functions.histogram(input, bins, min, max)


@checked
def trace(
    x: Variable, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Variable:
    return sum(functions.diagonal(x, offset, axis1, axis2), -1, x.dtype)


def _along(x: Variable, axis: Axes, function: str) -> tuple[Variable, int]:
    """With no axis, `x` is flattened."""
    if axis is None or x.ndim == 0:
        return tensors.reshape_to(x, [-1]), 0
    return x, dim_of(axis, x.ndim, function)


def _running(x: Variable, axis: Axes, dtype: DTypeLike, kind: str) -> Variable:
    values, dim = _along(_typed(x, dtype), axis, "cum" + kind)
    result = tensors.cumulate(values, dim, kind, False)
    result = as_type(result, values.dtype)
    return tensors.reshape_to(result, []) if x.ndim == 0 and axis is not None else result


@checked
def cumsum(x: Variable, axis: Axes = None, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return _running(as_type(x, "int64") if x.dtype == "bool" else x, axis, dtype, "sum")


@checked
def cumprod(x: Variable, dim: Axes = None, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return _running(x, dim, dtype, "product")


@checked
def logcumsumexp(
    x: Variable, axis: Axes = None, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    return _running(x, axis, dtype, "logsumexp")


@checked
def cummax(
    x: Variable, axis: Axes = None, dtype: DTypeLike = "int64", name: Name = None
) -> tuple[Variable, Variable]:
    values, places = functions.running_extreme(*_along(x, axis, "cummax"), True)
    return values, _typed(places, dtype)


@checked
def cummin(
    x: Variable, axis: Axes = None, dtype: DTypeLike = "int64", name: Name = None
) -> tuple[Variable, Variable]:
    values, places = functions.running_extreme(*_along(x, axis, "cummin"), False)
    return values, _typed(places, dtype)


@checked
def diff(
    x: Variable,
    n: int = 1,
    axis: int = -1,
    prepend: Variable | None = None,
    append: Variable | None = None,
    name: Name = None,
) -> Variable:
    if n < 1:
        refuse("diff", f"n must be 1 or more, not {n}")
    parts = [part for part in (prepend, x, append) if part is not None]
    y = layers.concat(parts, axis) if len(parts) > 1 else x
    for _ in range(n):
        y = functions.difference(y, axis)
    return y


def _trapezoids(y: Variable, x: Variable | None, dx: Operand | None, axis: int) -> Variable:
    if x is not None and dx is not None:
        refuse("trapezoid", "give x or dx, not both")
    dim = dim_of(axis, y.ndim, "trapezoid")
    if x is not None and x.ndim == 1:
        dx = tensors.reshape_to(functions.difference(x, 0), [-1] + [1] * (y.ndim - 1 - dim))
    elif x is not None:
        dx = functions.difference(x, dim)
    return functions.trapezoids(y, 1 if dx is None else dx, dim)


@checked
def trapezoid(
    y: Variable,
    x: Variable | None = None,
    dx: Operand | None = None,
    axis: int = -1,
    name: Name = None,
) -> Variable:
    return sum(_trapezoids(y, x, dx, axis), axis)


@checked
def cumulative_trapezoid(
    y: Variable,
    x: Variable | None = None,
    dx: Operand | None = None,
    axis: int = -1,
    name: Name = None,
) -> Variable:
    return cumsum(_trapezoids(y, x, dx, axis), axis)
