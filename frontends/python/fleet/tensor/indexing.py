"""Slicing, gathering and scattering."""

import builtins
import itertools
import math as _math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor import _subscripts
from fleet.tensor._arguments import (
    Axes,
    Name,
    Operand,
    ShapeLike,
    axes_of,
    checked,
    dim_of,
    items_of,
    refuse,
    sizes,
    sizes_of,
    variables_of,
)
from fleet.tensor._promotion import as_type, as_variable
from fleet.tensor.creation import zeros

_REDUCTIONS = {
    "add": "sum",
    "mean": "mean",
    "mul": "product",
    "multiply": "product",
    "amax": "max",
    "amin": "min",
}


def _cut(x: Variable, function: str, axes: Axes, *bounds: list[Any]) -> Variable:
    """`bounds` are the starts, the ends and perhaps the strides."""
    dims = [dim_of(axis, x.ndim, function) for axis in axes_of(axes)]
    if any(len(own) != len(dims) for own in bounds):
        refuse(function, f"each of the {len(dims)} axes needs one start and one end")
    ranges = dict(zip(dims, map(builtins.slice, *bounds), strict=True))
    return _subscripts.read(x, tuple(ranges.get(dim, np.s_[:]) for dim in range(x.ndim)))


def _bounds(given: ShapeLike) -> list[Any]:
    is_single = isinstance(given, Variable) and given.shape == (1,)
    return items_of([given] if is_single else given)


@checked
def slice(input: Variable, axes: Sequence[int], starts: ShapeLike, ends: ShapeLike) -> Variable:
    return _cut(input, "slice", axes, _bounds(starts), _bounds(ends))


@checked
def strided_slice(
    x: Variable,
    axes: Sequence[int],
    starts: ShapeLike,
    ends: ShapeLike,
    strides: ShapeLike,
    name: Name = None,
) -> Variable:
    """Going backward, an end of -1 lies before the first element."""
    steps, stops = axes_of(strides), _bounds(ends)
    for k, (step, stop) in enumerate(zip(steps, stops, strict=False)):
        if step < 0 and isinstance(stop, int) and stop == -1:
            stops[k] = None
    return _cut(x, "strided_slice", axes, _bounds(starts), stops, steps)


@checked
def crop(
    x: Variable, shape: ShapeLike = None, offsets: ShapeLike = None, name: Name = None
) -> Variable:
    """A size of -1 takes all from the offset on."""
    starts = [0] * x.ndim if offsets is None else items_of(offsets)
    wanted = [-1] * x.ndim if shape is None else sizes_of(shape, "crop")
    if not len(starts) == len(wanted) == x.ndim:
        refuse("crop", f"shape {sizes(x)} needs {x.ndim} sizes and offsets")
    for dim, (start, size) in enumerate(zip(starts, wanted, strict=True)):
        end = sizes(x)[dim] if size == -1 else start + size
        if isinstance(start, Variable):
            x = _subscripts.read(x, _subscripts.along(dim, np.s_[start:end]))
        else:
            x = tensors.narrow(x, dim, start, end)
    return x


def _positions(index: Variable, function: str) -> Variable:
    """A scalar, or a vector, which may come as a column."""
    if index.ndim > 2 or (index.ndim == 2 and index.shape[1] != 1):
        refuse(function, f"index must be a vector or a column, but has shape {sizes(index)}")
    return layers.squeeze(index, 1) if index.ndim == 2 else index


@checked
def gather(x: Variable, index: Variable, axis: Axes = None, name: Name = None) -> Variable:
    dim = dim_of(0 if axis is None else axis, x.ndim, "gather")
    return tensors.gather(x, _positions(index, "gather"), dim, "check")


@checked
def index_select(x: Variable, index: Variable, axis: int = 0, name: Name = None) -> Variable:
    return tensors.gather(x, _positions(index, "index_select"), axis, "wrap")


@checked
def gather_nd(x: Variable, index: Variable, name: Name = None) -> Variable:
    return functions.gather_nd(x, index)


@checked
def index_sample(x: Variable, index: Variable) -> Variable:
    return tensors.gather_along(x, index, 1, "check")


@checked
def take(x: Variable, index: Variable, mode: str = "raise", name: Name = None) -> Variable:
    """Picks from the flattened `x`."""
    count = as_type(tensors.size_value(_math.prod(sizes(x))), index.dtype)
    if mode == "wrap":
        index = tensors.remainder(index, count)
    elif mode == "clip":
        index = functions.minimum(functions.maximum(index, 0), count - 1)
    elif mode != "raise":
        refuse("take", f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return tensors.gather(tensors.reshape_to(x, [-1]), index, 0, "wrap")


def _corner(x: Variable, indices: Variable, axis: int | None) -> tuple[Any, ...]:
    """The index of the part of `x` that is as large as `indices`, and whole along `axis`."""
    # A write to a bounded slice of the batch would relate its samples, even if it covered them all.
    pairs = enumerate(zip(sizes(x), sizes(indices), strict=False))
    return tuple(np.s_[: None if k == axis or n == whole else n] for k, (whole, n) in pairs)


@checked
def take_along_axis(
    arr: Variable, indices: Variable, axis: int, broadcast: bool = True
) -> Variable:
    dim = dim_of(axis, arr.ndim, "take_along_axis")
    part = arr if broadcast else _subscripts.read(arr, _corner(arr, indices, dim))
    return tensors.gather_along(part, indices, dim, "wrap")


@checked
def put_along_axis(
    arr: Variable,
    indices: Variable,
    values: Operand,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Variable:
    dim, given = dim_of(axis, arr.ndim, "put_along_axis"), as_variable(values, arr.dtype)
    if not broadcast:
        corner = _corner(arr, indices, dim)
        if given.ndim > 0:
            given = _subscripts.read(given, _corner(given, indices, None))
        part = put_along_axis(
            _subscripts.read(arr, corner), indices, given, dim, reduce, include_self
        )
        return _subscripts.write(arr, corner, part)
    if reduce == "assign":
        return tensors.scatter_along(arr, indices, given, dim, "assign", "wrap")
    if reduce not in _REDUCTIONS:
        refuse("put_along_axis", f"reduce must be assign, {', '.join(_REDUCTIONS)}, not {reduce!r}")
    return functions.scatter_reduce(arr, indices, given, dim, _REDUCTIONS[reduce], include_self)


@checked
def scatter(
    x: Variable, index: Variable, updates: Variable, overwrite: bool = True, name: Name = None
) -> Variable:
    """Without `overwrite`, each named row becomes the sum of its updates."""
    rows = _positions(index, "scatter")
    if not overwrite:
        x = tensors.scatter(x, rows, as_variable(0, x.dtype), 0, "assign", "check")
    return tensors.scatter(x, rows, updates, 0, "assign" if overwrite else "add", "check")


@checked
def scatter_nd_add(x: Variable, index: Variable, updates: Variable, name: Name = None) -> Variable:
    return functions.scatter_nd(x, index, updates, "add")


@checked
def scatter_nd(index: Variable, updates: Variable, shape: ShapeLike, name: Name = None) -> Variable:
    return functions.scatter_nd(zeros(shape, updates.dtype), index, updates, "add")


@checked
def index_add(
    x: Variable, index: Variable, axis: int, value: Variable, name: Name = None
) -> Variable:
    return tensors.scatter(x, index, value, axis, "add", "wrap")


@checked
def index_fill(
    x: Variable, index: Variable, axis: int, value: Operand, name: Name = None
) -> Variable:
    return tensors.scatter(x, index, as_variable(value, x.dtype), axis, "assign", "wrap")


@checked
def index_put(
    x: Variable,
    indices: Sequence[Variable],
    value: Variable,
    accumulate: bool = False,
    name: Name = None,
) -> Variable:
    index = tuple(variables_of(indices, "index_put"))
    return _subscripts.write(x, index, value, "add" if accumulate else "assign")


@checked
def select_scatter(
    x: Variable, values: Variable, axis: int, index: int, name: Name = None
) -> Variable:
    dim = dim_of(axis, x.ndim, "select_scatter")
    return _subscripts.write(x, _subscripts.along(dim, index), values)


@checked
def multiplex(inputs: Sequence[Variable], index: Variable, name: Name = None) -> Variable:
    """Row i comes from `inputs[index[i]]`."""
    choices = layers.stack(variables_of(inputs, "multiplex"), 1)
    places = tensors.reshape_to(index, sizes(index)[:1] + [1] * (choices.ndim - 1))
    return layers.squeeze(tensors.gather_along(choices, places, 1, "check"), 1)


@checked
def combinations(
    x: Variable, r: int = 2, with_replacement: bool = False, name: Name = None
) -> Variable:
    if x.ndim != 1 or x.shape[0] < 0 or r < 1:
        refuse(
            "combinations", f"cannot choose {r} of {sizes(x)}; x must be a vector of a fixed size"
        )
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    places = np.array(list(choose(range(x.shape[0]), r)), "int64").reshape(-1, r)
    return tensors.gather(x, tensors.constant(places), 0, "check")


@checked
def shard_index(
    input: Variable, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Variable:
    """Each id's place in the shard `shard_id`, or `ignore_value` if it lies in another."""
    if not 0 <= shard_id < nshards:
        refuse("shard_index", f"shard_id must be from 0 to {nshards - 1}, not {shard_id}")
    size = -(-index_num // nshards)
    return functions.where(input // size == shard_id, input % size, ignore_value)
