"""What `shape` shows for a batch whose size a script has stated."""

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fleet._core import Variable, note_batch_as_number, tensors

# The type checker would conclude from `isinstance` that a number is no StatedSize.
_is_a: Callable[[Any, type], bool] = isinstance


class StatedSize:
    """The stated number, which Variables and their functions take for the batch of each step.

    Where it must become a plain number, the program notes that, since the number is wrong for a
    job. It only passes for an int, because Python reads a real one without asking it.
    """

    def __init__(self, number: int, stands_for: Any, owner: Variable, scales: bool = True) -> None:
        self.number, self.stands_for, self._owner = number, stands_for, owner
        self._scales = scales and number > 0  # Whether it is a multiple of this number in a job.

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
        divides = self._scales and type(other) is int and self.number % other == 0
        return 0 if divides else int(self) % other

    def __bool__(self) -> bool:
        return self._scales or int(self) != 0

    def __getattr__(self, name: str) -> Any:
        getattr(int, name)  # Raises for any other name, which is no use of the number.
        return getattr(int(self), name)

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
        if not keeps_size or not _is_a(other, numbers.Integral):
            return operation(*(int(self), other)[::order])
        number, size = (int(other),) * 2 if is_plain else (other.number, other.stands_for)
        number = operation(*(self.number, number)[::order])
        size = operation(*(self.stands_for, size)[::order])
        if not isinstance(size, tensors.Size):
            return size
        return StatedSize(
            number, size, self._owner, self._scales and operation is operator.mul and is_plain
        )

    def _compare(self, operation: Callable[[Any, Any], Any], other: Any) -> Any:
        if not _is_a(other, numbers.Real):
            return NotImplemented
        if type(other) is StatedSize and other.stands_for == self.stands_for:
            return operation(0, 0)
        # A script checks its shapes against its own batch size, but treats a batch of 1 apart.
        is_check = operation in (operator.eq, operator.ne) and self.number == other != 1
        holds_in_a_job = self._scales and (self.number > other or is_check)
        return operation(self.number if holds_in_a_job else int(self), other)


def _add_operators() -> None:
    def computing(operation: Any, is_reflected: bool) -> Callable[[StatedSize, Any], Any]:
        return lambda self, other: self._compute(operation, other, is_reflected)

    def comparing(operation: Any) -> Callable[[StatedSize, Any], Any]:
        return lambda self, other: self._compare(operation, other)

    def of_the_number(name: str) -> Callable[..., Any]:
        return lambda self, *others: getattr(int(self), name)(*map(operator.index, others))

    for name in ("add", "sub", "mul", "floordiv", "truediv", "pow", "mod"):
        if name != "mod":
            setattr(StatedSize, f"__{name}__", computing(getattr(operator, name), False))
        setattr(StatedSize, f"__r{name}__", computing(getattr(operator, name), True))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(StatedSize, f"__{name}__", comparing(getattr(operator, name)))
    pairs = ("divmod", "lshift", "rshift", "and", "or", "xor")
    for name in ("pos", "invert", "round", "trunc", *pairs, *(f"r{each}" for each in pairs)):
        setattr(StatedSize, f"__{name}__", of_the_number(f"__{name}__"))


_add_operators()


def as_size(value: Any) -> Any:
    """The size that `value` stands for, or else `value`."""
    return value.stands_for if type(value) is StatedSize else value


def as_open(shape: Any) -> list[int]:
    """`shape` with -1 for None, and for the batch itself."""
    return [-1 if size is None or repr(as_size(size)) == "batch" else size for size in shape]
