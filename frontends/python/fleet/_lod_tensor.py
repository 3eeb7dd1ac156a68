"""An array with the lengths of the lists that its rows make up."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class LoDTensor:
    """What can be fed for an input with a LoD, and what `return_numpy=False` fetches."""

    def __init__(self, lengths: Sequence[Sequence[int]] = ()) -> None:
        self._array: NDArray[Any] = np.empty(0, "float32")
        self.set_recursive_sequence_lengths(lengths)

    def set(self, array: ArrayLike, place: object = None, zero_copy: bool = False) -> None:
        self._array = np.asarray(array) if zero_copy else np.array(array)

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        self._lengths = [[int(length) for length in level] for level in lengths]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [list(level) for level in self._lengths]

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self.set_recursive_sequence_lengths([np.diff(level).tolist() for level in lod])

    def lod(self) -> list[list[int]]:
        return [[0, *itertools.accumulate(level)] for level in self._lengths]

    def has_valid_recursive_sequence_lengths(self) -> bool:
        counts = [*map(len, self._lengths[1:]), len(self._array)] if self._lengths else []
        is_natural = all(length >= 0 for level in self._lengths for length in level)
        return is_natural and list(map(sum, self._lengths)) == counts

    def shape(self) -> list[int]:
        return list(self._array.shape)

    _get_dims = shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __repr__(self) -> str:
        return f"LoDTensor({self._array!r}, lengths={self._lengths})"


def lod_tensor(rows: ArrayLike, lengths: Sequence[Sequence[int]] = ()) -> LoDTensor:
    tensor = LoDTensor(lengths)
    tensor.set(rows, zero_copy=True)
    return tensor
