"""What `shape` shows for a batch whose size a script has stated."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fleet._core import Variable, note_batch_as_number, tensors


class StatedSize:
    """The stated number, which Variables and their functions take for the batch of each step.

    Where it must become a plain number, the program notes that, since the number is wrong for a
    job. It only passes for an int, because Python reads a real one without asking it.
    """

    def __init__(self, number: int, stands_for: Any, owner: Variable) -> None:
        self.number, self.stands_for, self._owner = number, stands_for, owner

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __index__(self) -> int:
        note_batch_as_number(self._owner)
        return self.number

    def __float__(self) -> float:
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(int(self), dtype)

    def __neg__(self) -> Any:
        return self._compute(operator.mul, -1, is_reflected=False)

    def __abs__(self) -> Any:
        return -self if self.number < 0 else self

    def __mod__(self, other: Any) -> Any:
        return self.number % other  # Scripts check with this that the batch divides.

    def __bool__(self) -> bool:
        return self.number != 0

    def __hash__(self) -> int:
        return hash(self.number)

    def __repr__(self) -> str:
        return repr(self.number)

    def __format__(self, form: str) -> str:
        return format(self.number, form)

    def __reduce_ex__(self, protocol: Any) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)

    def __deepcopy__(self, copied: Any) -> "StatedSize":
        return self

    def _compute(self, operation: Callable[[Any, Any], Any], other: Any, is_reflected: bool) -> Any:
        if isinstance(other, Variable):
            return NotImplemented
        order = -1 if is_reflected else 1
        is_plain = type(other) is not StatedSize
        is_division = operation is operator.floordiv and is_plain and not is_reflected
        keeps_size = is_division or operation in (operator.add, operator.sub, operator.mul)
        if not keeps_size or not isinstance(other, numbers.Integral):
            return operation(*(int(self), other)[::order])
        number, size = (int(other),) * 2 if is_plain else (other.number, other.stands_for)
        number = operation(*(self.number, number)[::order])
        size = operation(*(self.stands_for, size)[::order])
        return StatedSize(number, size, self._owner) if isinstance(size, tensors.Size) else size


def _add_operators() -> None:
    def computing(operation: Any, is_reflected: bool) -> Callable[[StatedSize, Any], Any]:
        return lambda self, other: self._compute(operation, other, is_reflected)

    def comparing(operation: Any) -> Callable[[StatedSize, Any], Any]:
        return lambda self, other: (
            NotImplemented if isinstance(other, Variable) else operation(self.number, other)
        )

    for name in ("add", "sub", "mul", "floordiv", "truediv", "pow", "mod"):
        if name != "mod":
            setattr(StatedSize, f"__{name}__", computing(getattr(operator, name), False))
        setattr(StatedSize, f"__r{name}__", computing(getattr(operator, name), True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(StatedSize, f"__{name}__", comparing(getattr(operator, name)))


_add_operators()


def as_size(value: Any) -> Any:
    """The size that `value` stands for, or else `value`."""
    return value.stands_for if type(value) is StatedSize else value
