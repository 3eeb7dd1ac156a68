"""Nests, which are lists, tuples and dicts of other nests, or else leaves."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def is_sequence(seq: Any) -> bool:
    return isinstance(seq, list | tuple | dict)


def flatten(nest: Any) -> list[Any]:
    """The leaves in order."""
    if not is_sequence(nest):
        return [nest]
    parts = nest.values() if isinstance(nest, dict) else nest
    return [leaf for part in parts for leaf in flatten(part)]


def _filled(nest: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(nest):
        return next(leaves)
    if isinstance(nest, dict):
        return type(nest)((key, _filled(part, leaves)) for key, part in nest.items())
    parts = [_filled(part, leaves) for part in nest]
    return type(nest)(*parts) if hasattr(nest, "_fields") else type(nest)(parts)


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    """A nest like `structure` with these leaves."""
    leaves = list(flat_sequence)
    if len(leaves) != len(flatten(structure)):
        raise ValueError(f"the structure has {len(flatten(structure))} leaves, not {len(leaves)}")
    return _filled(structure, iter(leaves))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """A nest like the first, of `func` of the leaves that have one place in all of them."""
    places = zip(*map(flatten, structure), strict=True)
    return pack_sequence_as(structure[0], [func(*leaves) for leaves in places])
