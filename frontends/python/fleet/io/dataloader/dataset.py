"""The two kinds of data set, and the data sets that are made of others."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fleet._core import Variable, default_main_program


class Dataset:
    """A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset):
    """A subclass defines `__iter__`. Each worker process of a loader calls it."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: Any) -> Any:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no index")

    def __len__(self) -> int:
        raise TypeError(f"{type(self).__name__} is an IterableDataset, which has no length")

    def __bool__(self) -> bool:
        return True


def _parts_of(whole: object, datasets: Iterable[Any], are_iterable: bool) -> list[Any]:
    parts, name = list(datasets), type(whole).__name__
    if not parts:
        raise ValueError(f"{name} needs at least one data set")
    for part in parts:
        if isinstance(part, IterableDataset) != are_iterable:
            kind = "IterableDatasets" if are_iterable else "data sets with an index"
            raise TypeError(f"{name} takes only {kind}, not {type(part).__name__}")
    return parts


def _require_one_length(whole: object, parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"the parts of a {type(whole).__name__} need one length, not {lengths}")


class TensorDataset(Dataset):
    """A sample holds one row of each array."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        if any(isinstance(tensor, Variable) for tensor in tensors):
            raise TypeError("a Variable has no values; give TensorDataset arrays of NumPy")
        self.tensors = [np.asarray(tensor) for tensor in tensors]
        _require_one_length(self, self.tensors)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return tuple(tensor[index, ...] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset):
    """A sample holds the fields of one sample of each data set."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _parts_of(self, datasets, are_iterable=False)
        _require_one_length(self, self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = (dataset[idx] for dataset in self.datasets)
        fields = (own if isinstance(own, list | tuple) else [own] for own in samples)
        return tuple(itertools.chain.from_iterable(fields))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset):
    """The samples of several IterableDatasets, one data set after the other."""

    def __init__(self, datasets: Iterable[IterableDataset]) -> None:
        self.datasets = _parts_of(self, datasets, are_iterable=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset):
    """The samples of several data sets under one index."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self.datasets = _parts_of(self, datasets, are_iterable=False)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"there is no sample {idx} among {len(self)}")
        position = idx % len(self)
        part = bisect.bisect(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


_generator_of_seed = functools.cache(np.random.default_rng)


def random_split(
    dataset: Dataset, lengths: Sequence[int], generator: np.random.Generator | None = None
) -> list[Subset]:
    """Without a generator, the program's seed decides, so all processes of a job split alike."""
    if sum(lengths) != len(dataset) or min(lengths) < 0:
        raise ValueError(f"cannot split {len(dataset)} samples into parts of {list(lengths)}")
    generator = generator or _generator_of_seed(default_main_program().random_seed)
    order = iter(generator.permutation(len(dataset)).tolist())
    return [Subset(dataset, list(itertools.islice(order, length))) for length in lengths]
