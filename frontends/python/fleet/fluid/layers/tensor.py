"""Making, reshaping and indexing tensors."""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from fleet import tensor as _tensor
from fleet._core import Variable
from fleet._core import layers as _layers
from fleet.fluid.layers import _results
from fleet.static import create_global_var, create_parameter
from fleet.tensor import (
    _arguments,
    diag,
    gather_nd,
    linspace,
    multiplex,
    rank,
    scatter_nd,
    scatter_nd_add,
    shard_index,
    unbind,
    unstack,
)
from fleet.tensor._arguments import DTypeLike as _DTypeLike
from fleet.tensor._arguments import Name as _Name

_Shape = _arguments.ShapeLike
shape = _tensor.shape


def create_tensor(dtype: _DTypeLike, name: _Name = None, persistable: bool = False) -> Variable:
    """A variable of one element, such as for `accuracy`'s counts."""
    return create_global_var([1], 0, dtype, persistable, name=name)


def assign(input: _Any, output: Variable | None = None) -> Variable:
    return _tensor.assign(input, output)


def fill_constant(
    shape: _Shape,
    dtype: _DTypeLike,
    value: Variable | float,
    force_cpu: bool = False,
    out: Variable | None = None,
    name: _Name = None,
) -> Variable:
    """The compiler decides where a constant lies."""
    return _results.into(out, _tensor.full(shape, value, dtype, name))


def _like_batch(input: Variable, shape: _Sequence[int], source: int, target: int) -> list[_Any]:
    sizes: list[_Any] = list(shape)
    sizes[target] = _arguments.sizes(input)[source]
    return sizes


def fill_constant_batch_size_like(
    input: Variable,
    shape: _Sequence[int],
    dtype: _DTypeLike,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    return _tensor.full(_like_batch(input, shape, input_dim_idx, output_dim_idx), value, dtype)


def zeros(
    shape: _Shape, dtype: _DTypeLike, force_cpu: bool = False, name: _Name = None
) -> Variable:
    return _tensor.zeros(shape, dtype, name)


def ones(shape: _Shape, dtype: _DTypeLike, force_cpu: bool = False) -> Variable:
    return _tensor.ones(shape, dtype)


def zeros_like(x: Variable, out: Variable | None = None) -> Variable:
    return _results.into(out, _tensor.zeros_like(x))


def ones_like(x: Variable, out: Variable | None = None) -> Variable:
    return _results.into(out, _tensor.ones_like(x))


def range(start: _Any, end: _Any, step: _Any, dtype: _DTypeLike, name: _Name = None) -> Variable:
    return _tensor.arange(start, end, step, dtype, name)


def eye(
    num_rows: int,
    num_columns: int | None = None,
    batch_shape: _Sequence[int] | None = None,
    dtype: _DTypeLike = "float32",
    name: _Name = None,
) -> Variable:
    matrix = _tensor.eye(num_rows, num_columns, dtype)
    return _tensor.expand(matrix, [*(batch_shape or ()), *matrix.shape], name)


def _unseeded(function: str, seed: int | None) -> None:
    if seed:
        _arguments.refuse(function, "a layer has no seed of its own in Fleet; call paddle.seed")


def uniform_random(
    shape: _Shape,
    dtype: _DTypeLike = "float32",
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
    name: _Name = None,
) -> Variable:
    return _tensor.uniform(shape, dtype, min, max, seed, name)


def gaussian_random(
    shape: _Shape,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: _DTypeLike = "float32",
    name: _Name = None,
) -> Variable:
    _unseeded("gaussian_random", seed)
    return _tensor.cast(_tensor.normal(mean, std, shape, name), dtype)


def uniform_random_batch_size_like(
    input: Variable,
    shape: _Sequence[int],
    dtype: _DTypeLike = "float32",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Variable:
    sizes = _like_batch(input, shape, input_dim_idx, output_dim_idx)
    return uniform_random(sizes, dtype, min, max, seed)


def gaussian_random_batch_size_like(
    input: Variable,
    shape: _Sequence[int],
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
    dtype: _DTypeLike = "float32",
) -> Variable:
    sizes = _like_batch(input, shape, input_dim_idx, output_dim_idx)
    return gaussian_random(sizes, mean, std, seed, dtype)


def size(input: Variable) -> Variable:
    return _results.as_vector(_tensor.numel(input))


def reshape(
    x: Variable,
    shape: _Shape,
    actual_shape: Variable | None = None,
    act: _Name = None,
    inplace: bool = False,
    name: _Name = None,
) -> Variable:
    """The compiler decides whether the result shares the memory of `x`."""
    y = _tensor.reshape(x, shape if actual_shape is None else actual_shape, name)
    return _results.with_act("reshape", y, act)


def flatten(x: Variable, axis: int = 1, name: _Name = None) -> Variable:
    """A matrix, whose columns begin at `axis`."""
    if axis == 0:
        return _tensor.reshape(x, [1, -1], name)
    return _layers.flatten_range(_layers.flatten_range(x, axis, -1), 0, -2, name)


def expand(x: Variable, expand_times: _Shape, name: _Name = None) -> Variable:
    return _tensor.tile(x, expand_times, name)


def expand_as(x: Variable, target_tensor: Variable, name: _Name = None) -> Variable:
    """Repeats `x` as a whole until it has the shape of `target_tensor`."""
    pairs = zip(_arguments.sizes(x), _arguments.sizes(target_tensor), strict=True)
    times = [1 if own in (1, wanted) else wanted // own for own, wanted in pairs]
    return _tensor.expand_as(_tensor.tile(x, times), target_tensor, name)


def slice(input: Variable, axes: _Sequence[int], starts: _Any, ends: _Any) -> Variable:
    return _tensor.slice(input, axes, starts, ends)


def strided_slice(
    input: Variable, axes: _Sequence[int], starts: _Any, ends: _Any, strides: _Any
) -> Variable:
    return _tensor.strided_slice(input, axes, starts, ends, strides)


def split(
    input: Variable, num_or_sections: _Any, dim: int = -1, name: _Name = None
) -> list[Variable]:
    return _tensor.split(input, num_or_sections, dim, name)


def reverse(x: Variable, axis: int | _Sequence[int]) -> Variable:
    return _tensor.flip(x, axis)


def crop_tensor(
    x: Variable, shape: _Shape = None, offsets: _Any = None, name: _Name = None
) -> Variable:
    return _tensor.crop(x, shape, offsets, name)


def gather(input: Variable, index: Variable, overwrite: bool = True) -> Variable:
    """The gradients for a row that is gathered twice always add up."""
    return _tensor.gather(input, index)


def scatter(
    input: Variable, index: Variable, updates: Variable, name: _Name = None, overwrite: bool = True
) -> Variable:
    return _tensor.scatter(input, index, updates, overwrite, name)


def one_hot(input: Variable, depth: int, allow_out_of_range: bool = False) -> Variable:
    """The ids' last dimension of 1 becomes `depth`."""
    return _layers.one_hot(_layers.squeeze(input, -1), depth, allow_out_of_range)


def argmin(x: Variable, axis: int = 0) -> Variable:
    return _tensor.argmin(x, axis)


def argsort(
    input: Variable, axis: int = -1, descending: bool = False, name: _Name = None
) -> tuple[Variable, Variable]:
    """The sorted elements and their positions."""
    positions = _tensor.argsort(input, axis, descending)
    return _tensor.take_along_axis(input, positions, axis), positions


def topk(input: Variable, k: int, name: _Name = None) -> tuple[Variable, Variable]:
    values, positions = _tensor.topk(input, k, name=name)
    return values, positions
