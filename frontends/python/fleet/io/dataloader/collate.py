"""Turns a list of samples into a batch."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stacks each field's arrays or numbers. Lists and dicts keep their form."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, Mapping):
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(counts := set(map(len, batch))) > 1:
            raise ValueError(f"the samples of a batch have {sorted(counts)} fields")
        return [default_collate_fn(field) for field in zip(*batch, strict=True)]
    if not isinstance(first, Number | np.ndarray | np.generic):
        raise TypeError(
            f"a sample holds arrays, numbers, strings, lists and dicts, not {type(first).__name__}"
        )
    try:
        return np.array(batch)
    except ValueError:
        shapes = sorted(set(map(np.shape, batch)))
        raise ValueError(f"cannot stack a field of shapes {shapes}; give a collate_fn") from None


def default_convert_fn(batch: Any) -> Any:
    """For a loader without a batch size, whose samples are batches already."""
    if isinstance(batch, Mapping):
        return {key: default_convert_fn(value) for key, value in batch.items()}
    return [default_convert_fn(own) for own in batch] if isinstance(batch, list | tuple) else batch
