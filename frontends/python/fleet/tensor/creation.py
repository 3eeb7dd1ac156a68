"""Making tensors from numbers, arrays and sizes, and assigning to them."""

import math as _math
from typing import Any

import numpy as np

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    FLOATS,
    DTypeLike,
    Name,
    Operand,
    ShapeLike,
    SizeLike,
    checked,
    dtype_name,
    is_number,
    refuse,
    sizes,
    sizes_of,
    variables_of,
)
from fleet.tensor._promotion import as_type, as_variable
from fleet.tensor.attribute import get_default_dtype


def _holds_variables(data: Any) -> bool:
    is_list = isinstance(data, list | tuple)
    return any(map(_holds_variables, data)) if is_list else isinstance(data, Variable)


def _first_variable(data: Any) -> Variable:
    return (
        data
        if isinstance(data, Variable)
        else _first_variable(next(filter(_holds_variables, data)))
    )


def _tensor_of(data: Any, dtype: str | None) -> Variable:
    if isinstance(data, Variable):
        return layers.cast(data, dtype or data.dtype)
    if _holds_variables(data):
        dtype = dtype or _first_variable(data).dtype
        return layers.stack([_tensor_of(each, dtype) for each in data])
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        refuse("to_tensor", f"the data must be real numbers, not {array.dtype}", TypeError)
    if dtype is None and array.dtype == "float64":
        dtype = "float32" if isinstance(data, np.ndarray) else get_default_dtype()
    return as_variable(array, dtype_name(dtype, array.dtype))


def to_tensor(
    data: Any, dtype: DTypeLike = None, place: object = None, stop_gradient: bool = True
) -> Variable:
    """A constant of the program, which lies wherever the program runs."""
    wanted = None if dtype is None else dtype_name(dtype)
    is_itself = isinstance(data, Variable) and wanted in (None, data.dtype)
    result: Variable = data if is_itself else _tensor_of(data, wanted)
    result.stop_gradient = stop_gradient
    return result


def assign(x: Any, output: Variable | None = None) -> Variable:
    """A stored `output` gets the value in each step. Any other stands for `x` from here on."""
    if isinstance(x, list | tuple) and _holds_variables(x):
        x = [layers.reshape(each, []) if isinstance(each, Variable) else each for each in x]
    value = _tensor_of([x] if is_number(x) else x, None)
    if output is None:
        return value
    if not isinstance(output, Variable):
        refuse("assign", f"output must be a Variable, not {output!r}", TypeError)
    if output._is_stored():
        tensors.assign(output, value)
    else:
        output._become(value)
    return output


@checked
def clone(x: Variable, name: Name = None) -> Variable:
    return assign(x)


@checked
def full(
    shape: ShapeLike, fill_value: Operand, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    """A first size of -1 stands for the batch."""
    wanted = sizes_of(shape, "full")
    if wanted[:1] == [-1]:
        wanted = [sizes(layers.fill_constant([-1], "bool", 0))[0], *wanted[1:]]
    given: Any = float(fill_value) if isinstance(fill_value, str) else fill_value
    value = as_variable(given, dtype_name(dtype, get_default_dtype()))
    if isinstance(given, Variable):
        value = tensors.reshape_to(tensors.detach(value), [])
    return tensors.broadcast_to(value, wanted)


@checked
def zeros(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full(sizes_of(shape, "zeros"), 0, dtype)


@checked
def ones(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full(sizes_of(shape, "ones"), 1, dtype)


@checked
def empty(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full(sizes_of(shape, "empty"), 0, dtype)


@checked
def full_like(
    x: Variable, fill_value: Operand, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    return full(sizes(x), fill_value, dtype_name(dtype, x.dtype))


@checked
def zeros_like(x: Variable, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full_like(x, 0, dtype)


@checked
def ones_like(x: Variable, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full_like(x, 1, dtype)


@checked
def empty_like(x: Variable, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return full_like(x, 0, dtype)


def _operand(value: Any) -> Any:
    return tensors.size_value(value) if isinstance(value, tensors.Size) else value


@checked
def arange(
    start: SizeLike = 0,
    end: SizeLike = None,
    step: SizeLike = 1,
    dtype: DTypeLike = None,
    name: Name = None,
) -> Variable:
    """The bounds are numbers, or are computed from shapes."""
    start, end, step = sizes_of([0, start, step] if end is None else [start, end, step], "arange")
    has_floats = any(isinstance(each, float) for each in (start, end, step))
    if not is_number(step) or step == 0:
        refuse("arange", f"step must be a number other than 0, not {step}")
    if is_number(start) and is_number(end):
        count = max(_math.ceil((end - start) / step), 0)
    elif any(isinstance(each, float) and not each.is_integer() for each in (start, end, step)):
        refuse("arange", "with a bound that is computed from shapes, all numbers must be whole")
    else:
        start, end, step = (int(each) if is_number(each) else each for each in (start, end, step))
        count = ((end - start if step > 0 else start - end) + (abs(step) - 1)) // abs(step)
    dtype = dtype_name(dtype, get_default_dtype() if has_floats else "int64")
    if dtype not in FLOATS and has_floats:
        start, step = (int(each) if is_number(each) else each for each in (start, step))
    return functions.progression(_operand(start), step, count, dtype)


@checked
def linspace(
    start: Operand, stop: Operand, num: SizeLike, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    return as_type(functions.linspace(start, stop, num), dtype_name(dtype, get_default_dtype()))


@checked
def logspace(
    start: Operand,
    stop: Operand,
    num: SizeLike,
    base: Operand = 10.0,
    dtype: DTypeLike = None,
    name: Name = None,
) -> Variable:
    powers = functions.power(as_variable(base, "float32"), functions.linspace(start, stop, num))
    return as_type(powers, dtype_name(dtype, get_default_dtype()))


@checked
def eye(
    num_rows: SizeLike, num_columns: SizeLike = None, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    columns = num_rows if num_columns is None else num_columns
    return functions.eye(num_rows, columns, dtype_name(dtype, get_default_dtype()))


@checked
def meshgrid(*args: Any, name: Name = None) -> list[Variable]:
    is_listed = len(args) == 1 and not isinstance(args[0], Variable)
    return functions.meshgrid(variables_of(args[0] if is_listed else args, "meshgrid"))


@checked
def vander(
    x: Variable, n: SizeLike = None, increasing: bool = False, name: Name = None
) -> Variable:
    powers = functions.vandermonde(x, _math.prod(sizes(x)) if n is None else n)
    return powers if increasing else functions.flip(powers, [1])


@checked
def tril(x: Variable, diagonal: int = 0, name: Name = None) -> Variable:
    return functions.tril(x, diagonal)


@checked
def triu(x: Variable, diagonal: int = 0, name: Name = None) -> Variable:
    return functions.triu(x, diagonal)


def tril_indices(
    row: int, col: int | None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Variable:
    return as_variable(np.stack(np.tril_indices(row, offset, col)), dtype_name(dtype))


def triu_indices(
    row: int, col: int | None = None, offset: int = 0, dtype: DTypeLike = "int64"
) -> Variable:
    return as_variable(np.stack(np.triu_indices(row, offset, col)), dtype_name(dtype))


@checked
def diag(x: Variable, offset: int = 0, padding_value: float = 0, name: Name = None) -> Variable:
    """The matrix that has a vector on a diagonal, or the diagonal of a matrix."""
    if x.ndim not in (1, 2):
        refuse("diag", f"x must be a vector or a matrix, but has shape {list(x.shape)}")
    if x.ndim == 2:
        return functions.diagonal(x, offset, 0, 1)
    return functions.diagonal_matrix(x, offset, padding_value)


@checked
def diagflat(x: Variable, offset: int = 0, name: Name = None) -> Variable:
    return functions.diagonal_matrix(tensors.reshape_to(x, [-1]), offset, 0)


@checked
def diag_embed(input: Variable, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Variable:
    return functions.move_axes(functions.diagonal_matrix(input, offset, 0), [-2, -1], [dim1, dim2])
