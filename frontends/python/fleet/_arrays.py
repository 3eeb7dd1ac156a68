"""Makes arrays of what is fed or set, when it does not already have the right type and form."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet._lod_tensor import LoDTensor

PADDING = -1


def _converted(array: NDArray[Any], dtype: str, name: str) -> NDArray[Any]:
    if array.size > 0 and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"'{name}' is {dtype}, and cannot take {array.dtype}")
    result = array.astype(dtype, order="C")
    if result.dtype.kind == "i" and not np.array_equal(result, array):
        raise ValueError(f"'{name}' is {dtype}, and some of its values are too large for that")
    return result


def _rows_and_lengths(value: Any, row: list[int], name: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows of all samples' lists, one after another, and each list's length."""
    size = math.prod(row)
    if isinstance(value, LoDTensor) and (levels := value.recursive_sequence_lengths()):
        if len(levels) > 1 or not value.has_valid_recursive_sequence_lengths():
            raise ValueError(f"the lengths of '{name}' must have one level, and add up to its rows")
        flat = np.asarray(value)
        counts = np.array(levels[0], "int64") * math.prod(flat.shape[1:])
    elif isinstance(value, list | tuple):
        samples = [np.ravel(sample) for sample in value]
        flat = np.concatenate([each for each in samples if each.size > 0] or [np.empty(0)])
        counts = np.array([sample.size for sample in samples], "int64")
    else:
        flat = np.atleast_1d(value)
        counts = np.full(len(flat), math.prod(flat.shape[1:]))
    if (counts % size).any():
        raise ValueError(f"the lists of '{name}' must be of rows of shape {row}")
    return flat.reshape(flat.size // size, *row), counts // size


def _padded(rows: NDArray[Any], lengths: NDArray[Any], width: int, padding: int) -> NDArray[Any]:
    width = max(width, lengths.max(initial=1))
    result = np.full((len(lengths), width, *rows.shape[1:]), padding, rows.dtype)
    result[np.arange(width) < lengths[:, None]] = rows
    return result


def as_padded(
    value: Any, dtype: str, shape: list[int], name: str
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Lists of rows, as [batch, length, ...] and their lengths."""
    rows, lengths = _rows_and_lengths(value, shape[2:], name)
    return _padded(_converted(rows, dtype, name), lengths, 1, 0), lengths


def as_single_rows(value: Any, shape: list[int], name: str) -> NDArray[Any]:
    """The only row of each list, for an input with a LoD that reaches no sequence layer."""
    if isinstance(value, np.ndarray) and list(value.shape[1:]) == shape[1:]:
        return value
    rows, lengths = _rows_and_lengths(value, shape[1:], name)
    if (lengths != 1).any():
        sample = int(np.argmax(lengths != 1))
        raise ValueError(
            f"sample {sample} of '{name}' has a list of {lengths[sample]}, but each must have one "
            "row, since the input reaches no sequence layer such as sequence_pool"
        )
    return rows


def _as_ids(value: Any, width: int, name: str, is_ragged: bool) -> NDArray[Any]:
    ids, lengths = _rows_and_lengths(value, [], name)
    longest = int(lengths.max(initial=0))
    if longest > width > (0 if is_ragged else 1):
        raise ValueError(f"'{name}' has a width or max_length of {width}, not {longest}")
    width = max(width, longest, 1)
    if not is_ragged and (lengths < width).any():
        row = int(np.argmax(lengths < width))
        raise ValueError(
            f"row {row} of '{name}' has {lengths[row]} of {width} values; to have lists "
            "padded with -1, declare the input with lod_level=1 or sequence_data"
        )
    return _padded(_converted(ids, "int64", name), lengths, width, PADDING)


def as_array(
    value: Any, dtype: str, shape: list[int], name: str, is_ragged: bool = False
) -> NDArray[Any]:
    """Lists of ids for a ragged matrix are padded to its width or else to the longest.

    A last size of 1 is added or dropped if that gives the array the rank of `shape`.
    """
    is_listed = dtype == "int64" and len(shape) == 2 and isinstance(value, list | tuple)
    if is_ragged or is_listed:
        return _as_ids(value, shape[1], name, is_ragged)
    array = np.asarray(value)
    if shape[-1:] == [1] and array.ndim == len(shape) - 1:
        array = array[..., None]
    elif shape and array.shape[len(shape) :] == (1,):
        array = array[..., 0]
    return _converted(array, dtype, name)
