"""The forms in which Paddle's functions take layouts, windows, paddings and choices."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from fleet._core import CompileError, Variable, layers, tensors
from fleet.tensor._arguments import named, refuse, sizes_of

Name = str | None
# One number for all sides, or one for each.
Sides = int | Sequence[int]
Padding = int | str | Sequence[int] | Sequence[Sequence[int]]

_LAYOUTS = {
    0: ("NC",),
    1: ("NCL", "NLC", "NCW", "NWC"),
    2: ("NCHW", "NHWC"),
    3: ("NCDHW", "NDHWC"),
}


def choice(function: str, argument: str, given: Any, *choices: Any) -> None:
    if given not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        refuse(function, f"{argument} is {listed} or {choices[-1]!r}, not {given!r}")


def rank(function: str, x: Any, sides: int | None = None) -> int:
    """Refuses what is no Variable, or lacks that many `sides` after its batch and channels."""
    if not isinstance(x, Variable):
        refuse(function, f"it needs a Variable, not {type(x).__name__}", TypeError)
    if sides is not None and len(x.shape) != sides + 2:
        why = f"the input must have {sides + 2} dimensions, but is {tensors.sizes(x)}"
        refuse(function, why, CompileError)
    return len(x.shape)


class Layout:
    """Where `x` has its channels. With `sides`, it and its format must have that many."""

    def __init__(self, function: str, x: Variable, data_format: str, sides: int | None = None):
        count = rank(function, x, sides)
        known = _LAYOUTS[sides] if sides else [own for some in _LAYOUTS.values() for own in some]
        data_format = data_format.upper() if isinstance(data_format, str) else data_format
        choice(function, "the data format", data_format, *known)
        if count < 2:
            refuse(function, f"the input needs a batch and channels, but is {list(x.shape)}")
        self.is_last = data_format[1] != "C" and count > 2
        self._x = x
        sizes = tensors.sizes(x)
        self.channels: Any = sizes[-1 if self.is_last else 1]
        self.sides: list[Any] = list(sizes[1:-1] if self.is_last else sizes[2:])

    def channels_first(self) -> Variable:
        order = [0, len(self.sides) + 1, *range(1, len(self.sides) + 1)]
        return layers.transpose(self._x, order) if self.is_last else self._x

    def restored(self, y: Variable, name: Name = None) -> Variable:
        return layers.transpose(y, [0, *range(2, len(y.shape)), 1], name)

    def apply(self, layer: Callable[..., Variable], *arguments: Any, name: Name) -> Variable:
        """Calls a layer that takes and gives the channels first."""
        if not self.is_last:
            return layer(self._x, *arguments, name)
        return self.restored(layer(self.channels_first(), *arguments), name)


def per_side(function: str, argument: str, given: Any, count: int) -> list[Any]:
    items = sizes_of(given, function)
    if len(items) == 1 and not isinstance(given, list | tuple):
        return items * count
    if len(items) != count:
        refuse(function, f"{argument} must be one number or {count}, not {given!r}")
    return items


def is_same(padding: Padding) -> bool:
    return isinstance(padding, str) and padding.upper() == "SAME"


def margins(
    function: str, padding: Padding, layout: Layout, window: Sequence[int], strides: Sequence[int]
) -> list[Any]:
    """The padding before and after each side."""
    count = len(layout.sides)
    if isinstance(padding, str):
        choice(function, "a named padding", padding.upper(), "SAME", "VALID")
        if not is_same(padding):
            return [0, 0] * count
        sides = zip(layout.sides, window, strides, strict=False)
        totals = [_same_total(function, *each) for each in sides]
        return [half for total in totals for half in (total // 2, total - total // 2)]
    items = sizes_of(padding, function)
    if len(items) == count + 2 and all(isinstance(pair, list | tuple) for pair in items):
        if any([*items.pop(-1 if layout.is_last else 1), *items.pop(0)]):
            refuse(function, f"the padding {padding!r} pads the batch or the channels")
        return [size for pair in items for size in pair]
    if len(items) == 2 * count:
        return items
    return [size for size in per_side(function, "padding", padding, count) for _ in range(2)]


def _same_total(function: str, side: Any, window: int, stride: int) -> Any:
    """The padding that gives a window for every `stride` pixels."""
    if not all(isinstance(own, Integral) and own > 0 for own in (window, stride)):
        refuse(function, f"a window of {window!r} cannot have a stride of {stride!r}")
    if 1 in (window, stride):
        return window - 1
    total = (side - 1) // stride * stride + window - side
    if isinstance(total, int):
        return max(total, 0)
    if window < stride:
        refuse(function, "on an open size, 'SAME' needs a window as large as its stride")
    return total


def reduced(function: str, losses: Variable, reduction: str, name: Name = None) -> Variable:
    choice(function, "the reduction", reduction, "mean", "sum", "none")
    if reduction == "none":
        return named(losses, name)
    return (
        layers.mean(losses, name) if reduction == "mean" else layers.reduce_sum(losses, name=name)
    )
