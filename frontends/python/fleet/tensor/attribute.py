"""The types of elements, and what a tensor can be asked about itself."""

import dataclasses
import math as _math
from typing import Any

import numpy as np

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    FLOATS,
    INTEGERS,
    DTypeLike,
    Name,
    any_dtype_name,
    checked,
    dtype_name,
    refuse,
    sizes,
)

_default_dtype = "float32"


@dataclasses.dataclass(init=False)
class finfo:  # noqa: N801
    """The limits of a type of floats."""

    min: float
    max: float
    eps: float
    resolution: float
    smallest_normal: float
    tiny: float
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = any_dtype_name(dtype)
        if "float" not in self.dtype:
            refuse("finfo", f"{self.dtype} is no type of floats")
        limits = np.finfo("float32" if self.dtype == "bfloat16" else self.dtype)
        self.bits, self.eps = limits.bits, float(limits.eps)
        if self.dtype == "bfloat16":
            self.bits, self.eps = 16, 2.0**-7
        self.max = _math.ldexp(2 - self.eps, limits.maxexp - 1)
        self.min = -self.max
        self.resolution = 10.0 ** _math.ceil(_math.log10(self.eps))
        self.smallest_normal = self.tiny = float(limits.tiny)


@dataclasses.dataclass(init=False)
class iinfo:  # noqa: N801
    """The limits of a type of integers."""

    min: int
    max: int
    bits: int
    dtype: str

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = any_dtype_name(dtype)
        if "int" not in self.dtype:
            refuse("iinfo", f"{self.dtype} is no type of integers")
        limits = np.iinfo(self.dtype)
        self.min, self.max, self.bits = limits.min, limits.max, limits.bits


def get_default_dtype() -> str:
    return _default_dtype


def set_default_dtype(d: DTypeLike) -> None:
    """Sets the type of the floats that `zeros`, `rand` and the like make."""
    global _default_dtype
    if dtype_name(d) not in FLOATS:
        refuse("set_default_dtype", f"{dtype_name(d)} is no type of floats", TypeError)
    _default_dtype = dtype_name(d)


def is_tensor(x: object) -> bool:
    return isinstance(x, Variable)


@checked
def is_floating_point(x: Variable) -> bool:
    return x.dtype in FLOATS


@checked
def is_integer(x: Variable) -> bool:
    return x.dtype in INTEGERS


@checked
def is_complex(x: Variable) -> bool:
    return False


@checked
def shape(input: Variable) -> Variable:
    """An int32 vector. Its elements, and arithmetic on them, can be the sizes of other tensors."""
    return layers.cast(tensors.shape_of(input), "int32")


@checked
def rank(input: Variable) -> Variable:
    return tensors.full([], input.ndim, "int32")


@checked
def numel(x: Variable, name: Name = None) -> Variable:
    return tensors.size_value(_math.prod(sizes(x)))


@checked
def is_empty(x: Variable, name: Name = None) -> Variable:
    return functions.equal(numel(x), 0)


def broadcast_shape(x_shape: list[int], y_shape: list[int]) -> list[int]:
    """An open size, -1, gives way to any size but 1."""
    count = max(len(x_shape), len(y_shape))
    result = []
    for pair in zip(
        *([1] * (count - len(own)) + list(own) for own in (x_shape, y_shape)), strict=True
    ):
        stated = set(pair) - {1, -1}
        if len(stated) > 1:
            refuse("broadcast_shape", f"shapes {x_shape} and {y_shape} do not match")
        result.append(stated.pop() if stated else min(pair))
    return result


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Variable),
    expected_element_type: Any = (int, Variable),
    expected_tensor_dtype: Any = ("int32", "int64"),
) -> None:
    """Raises a TypeError unless `shape` has a form that a `shape` argument can have."""
    is_list = isinstance(shape, list | tuple)
    items = shape if is_list else [shape]
    if (
        not isinstance(shape, expected_shape_type)
        or (is_list and not all(isinstance(each, expected_element_type) for each in items))
        or any(isinstance(x, Variable) and x.dtype not in expected_tensor_dtype for x in items)
    ):
        refuse(op_name, f"{shape!r} is no shape", TypeError)
