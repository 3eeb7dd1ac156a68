"""Sorting, searching and choosing."""

from typing import Any

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    Axes,
    DTypeLike,
    Name,
    Operand,
    SizeLike,
    checked,
    dim_of,
    dtype_name,
    refuse,
)
from fleet.tensor._promotion import as_type, as_variable, promoted
from fleet.tensor.creation import to_tensor


def _position(x: Variable, axis: Axes, keepdim: bool, largest: bool) -> Variable:
    if axis is None or x.ndim == 0:
        place = functions.arg_extreme(tensors.reshape_to(x, [-1]), 0, largest)
        return tensors.reshape_to(place, [1] * x.ndim) if keepdim else place
    dim = dim_of(axis, x.ndim, "argmax" if largest else "argmin")
    place = functions.arg_extreme(x, dim, largest)
    return layers.unsqueeze(place, dim) if keepdim else place


@checked
def argmax(
    x: Variable,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: Name = None,
) -> Variable:
    return as_type(_position(x, axis, keepdim, True), dtype_name(dtype, "int64"))


@checked
def argmin(
    x: Variable,
    axis: Axes = None,
    keepdim: bool = False,
    dtype: DTypeLike = "int64",
    name: Name = None,
) -> Variable:
    return as_type(_position(x, axis, keepdim, False), dtype_name(dtype, "int64"))


@checked
def argsort(x: Variable, axis: int = -1, descending: bool = False, name: Name = None) -> Variable:
    return tensors.argsort(x, axis, descending, None)


@checked
def sort(x: Variable, axis: int = -1, descending: bool = False, name: Name = None) -> Variable:
    return functions.sort(x, axis, descending, None)[0]


@checked
def topk(
    x: Variable,
    k: SizeLike,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: Name = None,
) -> tuple[Variable, ...]:
    """The elements are in order, also where `sorted` would allow any."""
    return tuple(functions.sort(x, -1 if axis is None else axis, largest, k))


def _with_axis(found: list[Variable], axis: int, keepdim: bool) -> tuple[Variable, ...]:
    return tuple(each if keepdim else layers.squeeze(each, axis) for each in found)


@checked
def kthvalue(
    x: Variable, k: int, axis: int | None = None, keepdim: bool = False, name: Name = None
) -> tuple[Variable, ...]:
    axis = -1 if axis is None else axis
    return _with_axis(functions.kth_value(x, k, axis), axis, keepdim)


@checked
def mode(
    x: Variable, axis: int = -1, keepdim: bool = False, name: Name = None
) -> tuple[Variable, ...]:
    return _with_axis(functions.mode(x, axis), axis, keepdim)


@checked
def searchsorted(
    sorted_sequence: Variable,
    values: Variable,
    out_int32: bool = False,
    right: bool = False,
    name: Name = None,
) -> Variable:
    kinds = promoted(sorted_sequence, values, mixes_kinds=True)
    return as_type(functions.search_sorted(*kinds, right), "int32" if out_int32 else "int64")


@checked
def bucketize(
    x: Variable,
    sorted_sequence: Variable,
    out_int32: bool = False,
    right: bool = False,
    name: Name = None,
) -> Variable:
    if sorted_sequence.ndim != 1:
        refuse("bucketize", f"sorted_sequence must be a vector, not {list(sorted_sequence.shape)}")
    return searchsorted(sorted_sequence, x, out_int32, right)


@checked
def where(
    condition: Variable, x: Operand | None = None, y: Operand | None = None, name: Name = None
) -> Variable:
    if x is None or y is None:
        refuse("where", "give x and y; Fleet lacks results whose shape depends on the data")
    first: Any = x
    if not isinstance(x, Variable) and not isinstance(y, Variable):
        first = to_tensor(x)
    return functions.where(as_type(condition, "bool"), *promoted(first, y))


@checked
def masked_fill(x: Variable, mask: Variable, value: Operand, name: Name = None) -> Variable:
    return functions.where(as_type(mask, "bool"), as_variable(value, x.dtype), x)
