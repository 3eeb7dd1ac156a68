"""Turns what stands between a Variable's brackets into the subscripts of the C++ layers."""

from typing import Any

import numpy as np

from fleet._core import Variable, functions, tensors
from fleet._stated_size import as_size
from fleet.tensor._arguments import checked, known, refuse
from fleet.tensor._promotion import as_variable
from fleet.tensor.creation import to_tensor


def note_sum(result: Variable, x: Variable, number: int) -> None:
    """Remembers that `result` is `x + number`, so that `y[x : x + number]` has a known size."""
    origin, offset = _as_sum(x)
    result.__dict__["_sum"] = (result.name, origin, offset + number)


def _as_sum(x: Any) -> tuple[str | None, int]:
    if not isinstance(x, Variable):
        return None, 0
    name, origin, offset = x.__dict__.get("_sum", (None, None, 0))
    # After an `assign` to `x`, the note is of its earlier value.
    return (origin, offset) if name == x.name else (x.name, 0)


def _range(item: slice) -> tuple[Any, ...]:
    start, stop, step = known(as_size(item.start)), known(as_size(item.stop)), known(item.step)
    step = 1 if step is None else step
    if not isinstance(start, Variable) and not isinstance(stop, Variable):
        return start, stop, step, None
    (origin, first), (same, last) = _as_sum(start), _as_sum(stop)
    if origin != same:
        why = "Fleet lacks slices whose size depends on the data"
        refuse("slice", f"{why}; compute the bounds from shapes, or write x[i : i + 3]")
    return 0, last - first, step, start


def _subscript(item: Any) -> Any:
    if isinstance(item, slice):
        return _range(item)
    if isinstance(item, bool | np.bool_):
        return None if item else refuse("getitem", "Fleet lacks False as an index")
    if isinstance(item, Variable):
        return known(item) if item.ndim == 0 else item
    if not isinstance(item, list | tuple | range | np.ndarray):
        return known(item)
    if any(isinstance(each, Variable) for each in np.ravel(np.asarray(item, object))):
        return to_tensor(item, "int64")
    array = np.asarray(item)
    if array.dtype == bool and array.ndim == 1:
        return tensors.constant(np.flatnonzero(array))
    if array.dtype.kind not in "biu":
        refuse("getitem", f"a list in an index must hold integers, not {array.dtype}", IndexError)
    return tensors.constant(array if array.dtype == bool else array.astype("int64"))


def _subscripts(index: Any) -> list[Any]:
    return [_subscript(item) for item in (index if isinstance(index, tuple) else [index])]


def read(x: Variable, index: Any) -> Variable:
    return functions.subscript(x, _subscripts(index))


def write(x: Variable, index: Any, values: Any, combine: str = "assign") -> Variable:
    return functions.set_subscript(x, _subscripts(index), as_variable(values, x.dtype), combine)


def along(dim: int, item: Any) -> tuple[Any, ...]:
    """The index that has `item` for the dimension `dim`."""
    return (slice(None),) * dim + (item,)


@checked
def setitem(x: Variable, index: Any, value: Any) -> Variable:
    """`x` with `value` in the place of `x[index]`."""
    return write(x, index, value)
