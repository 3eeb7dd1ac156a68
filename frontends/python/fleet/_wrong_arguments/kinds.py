"""The types of arguments: which values fit each, and what users call it."""

import enum
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from fleet._core import Variable, tensors

_DTYPES = ("float32", "bfloat16", "float16", "int32", "int64", "uint8", "bool")
_Check = Callable[[Any], bool]


class MismatchError(Exception):
    """`given` is the value, or the item of it that is wrong."""

    def __init__(self, expected: str, given: Any) -> None:
        self.expected, self.given = expected, given


def _takes(convert: Callable[[Any], Any]) -> _Check:
    def check(value: Any) -> bool:
        try:
            return convert(value) is not False
        except (TypeError, ValueError, OverflowError, SyntaxError):
            return False

    return check


def _is_dtype(value: Any) -> bool:
    return str(value) == "bfloat16" or (value is not None and np.dtype(value).name in _DTYPES)


def is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _is_flag(value: Any) -> bool:
    is_number = isinstance(value, int | float | np.number | np.bool_)
    return value is None or (is_number and value in (0, 1))


is_integer = _takes(range)

_PLAIN: dict[Any, tuple[str, _Check]] = {
    NoneType: ("None", lambda value: value is None),
    object: ("a value", lambda value: value is not None),
    int: ("an integer", is_integer),
    float: ("a number", _takes(lambda value: not isinstance(value, str | bytes) and float(value))),
    str: ("a string", lambda value: isinstance(value, str)),
    os.PathLike: ("a path", _takes(os.fspath)),
    np.dtype: (f"{', '.join(_DTYPES[:-1])} or bool", _takes(_is_dtype)),
    Callable: ("a function", callable),
    Iterable: ("a list", lambda value: hasattr(value, "__iter__") or hasattr(value, "__getitem__")),
    Mapping: ("a dict", lambda value: isinstance(value, Mapping)),
    Sequence: ("a list", is_list),
    list: ("a list", is_list),
    tuple: ("a list", is_list),
}

# The classes that users know by other names.
_WORDS = {
    "Application": "a model of fleet.applications",
    "DatasetBase": "a QueueDataset or an InMemoryDataset",
    "GradientClip": "a clip such as ClipGradByNorm",
    "Initializer": "an initializer",
    "LearningRate": "a schedule",
    "Optimizer": "an optimizer",
    "Regularizer": "a regularizer",
    "RoleMakerBase": "a role maker",
    "bytes": "bytes",
    "ndarray": "an array",
}


def _either(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} or {last}" if others else last


def _choices(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) in (Union, UnionType):
        return get_args(kind)
    return (NoneType if kind is None else kind,)


def _read(kind: Any) -> tuple[str, _Check, Any]:
    """Of one choice: its words, its check, and the type of its items if that is known."""
    base, inner = get_origin(kind) or kind, get_args(kind)
    if base is tuple and len(inner) == 2 and inner[0] == inner[1]:
        return "a pair", lambda value: is_list(value) and len(value) == 2, inner[0]
    if base in _PLAIN:
        has_items = base in (Sequence, list, Mapping) and inner and inner[-1] is not Any
        return *_PLAIN[base], inner[-1] if has_items else None
    if base is Any or not isinstance(base, type) or getattr(base, "_is_protocol", False):
        return "a value", lambda value: True, None
    name = base.__name__
    words = _WORDS.get(name, f"{'an' if name[0] in 'AEIO' else 'a'} {name}")
    if issubclass(base, enum.Enum):
        words = _either(f"{name}.{member}" for member in base.__members__)
    return words, lambda value: isinstance(value, base), None


def describe(kind: Any) -> str:
    words = [
        own if item is None else f"{own} in which each item is {describe(item)}"
        for own, _, item in map(_read, _choices(kind))
    ]
    words = [own for own in words if own != "a string" or "a path" not in words]
    return _either(sorted(words, key=lambda own: (own != "None", "each item" in own)))


def _fitted_items(value: Any, kind: Any, is_loose: bool) -> Any:
    is_dict = isinstance(value, Mapping)
    items = list(value.values() if is_dict else value)
    new = [fitted(item, kind, is_loose) for item in items]
    if all(one is other for one, other in zip(items, new, strict=True)):
        return value
    return dict(zip(value, new, strict=True)) if is_dict else new


def fitted(value: Any, kind: Any, is_loose: bool = False) -> Any:
    """`value` if it is a `kind`, or else what Paddle reads it as.

    With `is_loose`, a Variable or an open size may stand for numbers.
    """
    choices = _choices(kind)
    is_computed = is_loose and isinstance(value, Variable | tensors.Size)
    if is_computed and {get_origin(own) or own for own in choices} & {int, float, Sequence}:
        return value
    wrong = None
    for _, check, item in map(_read, choices):
        try:
            if check(value):
                return value if item is None else _fitted_items(value, item, is_loose)
        except MismatchError as in_item:
            wrong = wrong or in_item
    if set(choices) - {NoneType} == {bool} and _is_flag(value):
        return bool(value)
    raise wrong or MismatchError(describe(kind), value)
