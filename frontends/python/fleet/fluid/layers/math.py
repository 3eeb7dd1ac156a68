"""Arithmetic, comparisons and reductions."""

from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from fleet import tensor as _tensor
from fleet._core import Variable
from fleet._core import layers as _layers
from fleet._core import programs as _programs
from fleet._core import sequences as _sequences
from fleet.fluid.layers import _results
from fleet.tensor._arguments import Name as _Name

_Axes = int | _Sequence[int] | None


def _reduction(reduce: _Callable[..., Variable]) -> _Callable[..., Variable]:
    def layer(
        input: Variable, dim: _Axes = None, keep_dim: bool = False, name: _Name = None
    ) -> Variable:
        if dim is None and not keep_dim and _has_lists(input):
            if reduce is _layers.reduce_mean:
                return mean(input, name)
            if reduce is _layers.reduce_sum:
                input = _layers.sequence_pool(input, "sum")
        return _results.as_vector(reduce(input, dim, keep_dim, name=name))

    return layer


def _has_lists(x: object) -> bool:
    return isinstance(x, Variable) and x.dtype == "float32" and _programs.has_long_lists(x)


reduce_sum, reduce_mean = _reduction(_layers.reduce_sum), _reduction(_layers.reduce_mean)
reduce_max, reduce_min = _reduction(_tensor.max), _reduction(_tensor.min)
reduce_all, reduce_any = _reduction(_tensor.all), _reduction(_tensor.any)
reduce_prod = _reduction(_tensor.prod)


def mean(x: Variable, name: _Name = None) -> Variable:
    """After a sequence layer, it covers all rows of the lists."""
    return _results.as_vector(
        (_sequences.sequence_mean if _has_lists(x) else _layers.mean)(x, name)
    )


def sum(x: Variable | _Sequence[Variable]) -> Variable:
    """Adds the tensors of a list."""
    return _tensor.add_n(x)


def sums(input: _Sequence[Variable], out: Variable | None = None) -> Variable:
    return _results.into(out, _tensor.add_n(input))


def _aligned(function: _Callable[..., Variable]) -> _Callable[..., Variable]:
    def layer(
        x: Variable, y: Variable, axis: int = -1, act: _Name = None, name: _Name = None
    ) -> Variable:
        while axis >= 0 and axis + len(y.shape) < len(x.shape):
            y = _layers.unsqueeze(y, -1)
        return _results.with_act("elementwise", function(x, y, name=name), act)

    return layer


elementwise_mod, elementwise_floordiv = _aligned(_tensor.remainder), _aligned(_tensor.floor_divide)


def _comparison(function: _Callable[..., Variable]) -> _Callable[..., Variable]:
    def layer(
        x: Variable,
        y: Variable | float,
        cond: Variable | None = None,
        name: _Name = None,
        *,
        force_cpu: bool | None = None,
    ) -> Variable:
        return _results.into(cond, function(x, y, name=name))

    return layer


equal, not_equal = _comparison(_layers.equal), _comparison(_layers.not_equal)
less_than, less_equal = _comparison(_layers.less_than), _comparison(_layers.less_equal)
greater_than, greater_equal = _comparison(_layers.greater_than), _comparison(_layers.greater_equal)
logical_and, logical_or = _tensor.logical_and, _tensor.logical_or
logical_xor, logical_not = _tensor.logical_xor, _tensor.logical_not


def pow(x: Variable, factor: Variable | float = 1.0, name: _Name = None) -> Variable:
    return _tensor.pow(x, factor, name)


def scale(
    x: Variable,
    scale: _Any = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: _Name = None,
    name: _Name = None,
) -> Variable:
    y = _tensor.scale(x, scale, bias, bias_after_scale, name=name)
    return _results.with_act("scale", y, act)


def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: _Name = None,
) -> Variable:
    product = _layers.matmul(x, y, transpose_x, transpose_y, name)
    return product if alpha == 1 else _layers.scale(product, alpha)


def mul(
    x: Variable, y: Variable, x_num_col_dims: int = 1, y_num_col_dims: int = 1, name: _Name = None
) -> Variable:
    """A product of matrices, whose columns begin at the given dimensions."""
    columns = _tensor.flatten(_tensor.flatten(y, y_num_col_dims), 0, -2)
    product = _layers.matmul(_tensor.flatten(x, x_num_col_dims), columns)
    return _tensor.reshape(product, [0] * x_num_col_dims + list(y.shape[y_num_col_dims:]), name)


def cumsum(
    x: Variable,
    axis: int | None = None,
    exclusive: bool | None = None,
    reverse: bool | None = None,
    name: _Name = None,
) -> Variable:
    return _layers.cumsum(x, -1 if axis is None else axis, bool(exclusive), bool(reverse), name)


def clip_by_norm(x: Variable, max_norm: float, name: _Name = None) -> Variable:
    rows = _tensor.renorm(_tensor.reshape(x, [1, -1]), 2, 0, max_norm)
    return _tensor.reshape(rows, _tensor.shape(x), name)


def isfinite(x: Variable) -> Variable:
    """Whether all elements are."""
    return reduce_all(_tensor.isfinite(x))


def has_inf(x: Variable) -> Variable:
    return reduce_any(_tensor.isinf(x))


def has_nan(x: Variable) -> Variable:
    return reduce_any(_tensor.isnan(x))
