"""Reads the arguments that many functions share, and refuses wrong ones in the user's terms."""

import functools
import inspect
import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec, TypeVar, cast

import numpy as np

from fleet._core import DTypeError, Variable, functions, tensors
from fleet._stated_size import as_size
from fleet._wrong_arguments.calls import place

# A size may also be a `Size`, or a Variable that is computed from `shape`.
SizeLike = Any
ShapeLike = Sequence[SizeLike] | SizeLike
Axes = int | Sequence[int] | Variable | None
DTypeLike = Any
Operand = Variable | float
Name = str | None

FLOATS = ("bfloat16", "float16", "float32")
INTEGERS = ("uint8", "int32", "int64")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def refuse(function: str, why: str, kind: type[Exception] = ValueError) -> NoReturn:
    raise kind(f"{place()}: {function}: {why}")


def named(x: Variable, name: Name) -> Variable:
    return x if name is None else functions.same(x, name)


def checked(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Checks the arguments that must be Variables, and gives the results their `name`."""
    parameters = list(inspect.signature(function).parameters.values())
    variables = [own.name for own in parameters if own.annotation is Variable]
    by_position = [own.name for own in parameters if own.kind is own.POSITIONAL_OR_KEYWORD]

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        given: dict[str, Any] = dict(zip(by_position, arguments, strict=False), **options)
        for argument in variables:
            if argument in given and not isinstance(given[argument], Variable):
                shown = reprlib.repr(given[argument])
                refuse(call.__name__, f"{argument} must be a Variable, not {shown}", TypeError)
        result: Any = function(*arguments, **options)
        if isinstance(result, Variable):
            result = named(result, given.get("name"))
        elif isinstance(result, list | tuple) and given.get("name") is not None:
            result = type(result)(named(each, given["name"]) for each in result)
        return cast(_Result, result)

    return call


def titled(title: str, function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """`checked`, for a function that another one has made."""
    function.__name__ = function.__qualname__ = title
    return checked(function)


def any_dtype_name(dtype: DTypeLike) -> str:
    """Paddle also calls bfloat16 by the name of its bits, uint16."""
    try:
        name = "bfloat16" if str(dtype) == "bfloat16" else np.dtype(dtype).name
    except TypeError:
        refuse("dtype", f"{dtype!r} is no type of elements", TypeError)
    # Python's float is the usual one, and not a wish for 64 bits.
    if dtype is float or str(dtype) == "float":
        return "float32"
    return "bfloat16" if name == "uint16" else name


def dtype_name(dtype: DTypeLike, default: DTypeLike = "float32") -> str:
    name = any_dtype_name(default if dtype is None else dtype)
    if name not in (*FLOATS, *INTEGERS, "bool"):
        nearest = "int32" if "int" in name else "float32"
        refuse("dtype", f"Fleet lacks {name} tensors; use {nearest}", DTypeError)
    return name


def is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def sizes(x: Variable) -> list[SizeLike]:
    """Ints, and a `Size` for each size that is open."""
    return list(tensors.sizes(x))


def known(value: Any) -> Any:
    """The int or `Size` in a Variable of one element if the compiler knows it, or else `value`."""
    if isinstance(value, Variable) and value.dtype in INTEGERS:
        elements = tensors.known_sizes(value)
        if elements is not None and len(elements) == 1:
            return elements[0]
    return value.item() if isinstance(value, np.generic) else value


def items_of(value: Any) -> list[Any]:
    """The elements of a list or of an integer vector, or else the value itself, each as `known`."""
    if isinstance(value, Variable) and value.ndim == 1:
        elements = tensors.known_sizes(value)
        return list(value if elements is None else elements)
    is_list = isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.ndim > 0)
    return [known(each) for each in (value if is_list else [value])]


def sizes_of(shape: ShapeLike, function: str) -> list[SizeLike]:
    items = list(map(as_size, items_of(shape)))
    if any(isinstance(each, Variable) for each in items):
        refuse(function, "Fleet lacks sizes that depend on the data; compute them from shapes")
    return items


def axes_of(axis: Axes) -> list[int]:
    """None gives an empty list."""
    try:
        return [] if axis is None else [operator.index(each) for each in items_of(axis)]
    except TypeError:
        refuse("axis", f"{reprlib.repr(axis)} is no integer, nor a list of them", TypeError)


def reduced_axes(x: Variable, axis: Axes) -> list[int]:
    """A scalar has the axes 0 and -1 for a reduction."""
    axes = axes_of(axis)
    return [] if x.ndim == 0 and axes in ([0], [-1]) else axes


def dim_of(axis: Axes, rank: int, function: str) -> int:
    """The number from 0 of one axis."""
    axes = axes_of(axis)
    if len(axes) != 1 or not -rank <= axes[0] < rank:
        refuse(function, f"a tensor of {rank} dimensions has no axis {axis}")
    return axes[0] % rank


def variables_of(values: Any, function: str) -> list[Variable]:
    is_list = isinstance(values, list | tuple) and len(values) > 0
    if not is_list or not all(isinstance(each, Variable) for each in values):
        refuse(function, f"{reprlib.repr(values)} is no list of Variables", TypeError)
    return list(values)
