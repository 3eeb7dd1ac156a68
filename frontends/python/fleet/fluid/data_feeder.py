"""Making feeds of samples and of lists."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fleet._core import Program, Variable, default_main_program, programs
from fleet._lod_tensor import LoDTensor, lod_tensor


def _column(x: Variable, values: Sequence[ArrayLike]) -> Any:
    is_ids = x.dtype == "int64" and len(x.shape) == 2
    if programs.has_lod(x) or (is_ids and any(np.size(own) != x.shape[1] for own in values)):
        return values
    array = np.array(values)
    return array if -1 in x.shape[1:] else array.reshape(len(values), *x.shape[1:])


class DataFeeder:
    """Makes a feed of a list of samples. The executor copies it to its own place."""

    def __init__(
        self,
        feed_list: Sequence[Variable | str],
        place: object = None,
        program: Program | None = None,
    ) -> None:
        program = program or default_main_program()
        self.inputs = [program.var(x) if isinstance(x, str) else x for x in feed_list]
        self.feed_names = [x.name for x in self.inputs]

    def feed(self, iterable: Iterable[Sequence[ArrayLike]]) -> dict[str, Any]:
        columns = zip(self.inputs, zip(*iterable, strict=True), strict=True)
        return {x.name: _column(x, values) for x, values in columns}

    def feed_parallel(
        self, iterable: Iterable[Iterable[Sequence[ArrayLike]]], num_places: int | None = None
    ) -> list[dict[str, Any]]:
        """A feed for each place."""
        feeds = [self.feed(samples) for samples in iterable]
        if num_places not in (None, len(feeds)):
            raise ValueError(f"there are {len(feeds)} batches for {num_places} places")
        return feeds


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: object = None
) -> LoDTensor:
    """`data` has the rows of all lists, or is a list of lists of numbers."""
    if isinstance(data, list):
        numbers = [number for part in data for number in np.ravel(part)]
        data = np.array(numbers or np.empty(0, "int64")).reshape(-1, 1)
    tensor = lod_tensor(np.array(data), recursive_seq_lens)
    if len(recursive_seq_lens) != 1 or not tensor.has_valid_recursive_sequence_lengths():
        raise ValueError("the lengths must be of one level, and add up to the number of rows")
    return tensor


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]],
    base_shape: Sequence[int],
    place: object,
    low: int,
    high: int,
) -> LoDTensor:
    """`high` is among the numbers that are drawn."""
    rows = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape], "int64")
    return create_lod_tensor(rows, recursive_seq_lens, place)
