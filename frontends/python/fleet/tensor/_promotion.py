"""Gives the operands of arithmetic one type."""

import reprlib
from typing import Any

import numpy as np

from fleet._core import Variable, layers, tensors
from fleet._stated_size import as_size
from fleet.tensor._arguments import FLOATS, INTEGERS, is_number, refuse

# Numbers reach the layers as doubles.
_EXACT = 2**53


def as_type(x: Variable, dtype: str) -> Variable:
    return x if x.dtype == dtype else layers.cast(x, dtype)


def as_floats(x: Variable) -> Variable:
    return x if x.dtype in FLOATS else layers.cast(x, "float32")


def as_variable(value: Any, dtype: str) -> Variable:
    """A Variable, an array or a number, as a Variable of `dtype`. Integers round toward zero."""
    if isinstance(value, Variable):
        return as_type(value, dtype)
    if np.asarray(value).dtype.kind not in "biuf":
        refuse("a constant", f"{reprlib.repr(value)} is no number, nor an array of them", TypeError)
    if is_number(value) and (dtype in FLOATS or abs(value) < _EXACT):
        convert = {"bool": bool, **dict.fromkeys(INTEGERS, int)}.get(dtype, float)
        return tensors.full([], convert(value), dtype)
    return as_type(
        tensors.constant(np.asarray(value, "float32" if dtype in FLOATS else dtype)), dtype
    )


def _type_beside(dtype: str, value: Any) -> str:
    """The type of the result of a Variable and of a number or an array."""
    kind = "i" if isinstance(value, int) and value not in (0, 1) else np.asarray(value).dtype.kind
    if kind == "f" and dtype not in FLOATS:
        return "float32"
    return "int64" if kind in "iu" and dtype == "bool" else dtype


def _common_type(first: str, second: str) -> str:
    """Floats win over integers, and those over booleans. Of two integers, the first wins."""
    if first != second and first in FLOATS and second in FLOATS:
        return "float32"
    return second if first == "bool" or (first not in FLOATS and second in FLOATS) else first


def promoted(x: Any, y: Any, *, mixes_kinds: bool = False) -> tuple[Any, Any]:
    """Numbers stay numbers. Only with `mixes_kinds` are Variables cast that do not hold floats."""
    x, y = as_size(x), as_size(y)
    if isinstance(x, Variable) and isinstance(y, Variable):
        if not mixes_kinds and not (x.dtype in FLOATS and y.dtype in FLOATS):
            return x, y
        dtype = _common_type(x.dtype, y.dtype)
        return as_type(x, dtype), as_type(y, dtype)
    if isinstance(y, Variable):
        y, x = promoted(y, x)
    elif is_number(y) or isinstance(y, np.ndarray | list | tuple):
        x = as_type(x, _type_beside(x.dtype, y))
        y = float(y) if is_number(y) and abs(y) < _EXACT else as_variable(y, x.dtype)
    elif isinstance(y, tensors.Size):
        y = as_type(tensors.size_value(y), x.dtype)
    return x, y
