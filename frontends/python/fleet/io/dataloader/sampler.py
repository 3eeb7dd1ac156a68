"""Orders of indices. The random ones draw from NumPy's global generator."""

import itertools
from collections.abc import Iterator, Sequence, Sized
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def positive(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be an integer of 1 or more, not {value!r}")
    return int(value)


class Sampler:
    """A subclass defines `__iter__`, and `__len__` if the loader's length is needed."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequenceSampler(Sampler):
    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler):
    """A `generator` is an iterator that gives the indices itself."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        if num_samples is not None and not replacement:
            raise ValueError("num_samples needs replacement=True")
        self.replacement, self.generator, self._num_samples = replacement, generator, num_samples
        positive("the number of samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        return map(int, np.random.choice(len(self.data_source), len(self), self.replacement))

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler):
    """Draws `num_samples` indices for each row of weights."""

    def __init__(self, weights: ArrayLike, num_samples: int, replacement: bool = True) -> None:
        super().__init__()
        self.weights, self.replacement = weights, replacement
        self.num_samples = positive("num_samples", num_samples)

    def __iter__(self) -> Iterator[int]:
        rows = np.atleast_2d(np.asarray(self.weights, float))
        if rows.ndim > 2 or not np.isfinite(rows).all() or (rows < 0).any():
            raise ValueError("weights must be a vector or a matrix of finite numbers from 0 up")
        needed = 1 if self.replacement else self.num_samples
        if (found := np.count_nonzero(rows, axis=1).min()) < needed:
            raise ValueError(f"{needed} weights must be above 0, but only {found} are")
        for row in rows:
            drawn = np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum())
            yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples * len(np.atleast_2d(self.weights))


class SubsetRandomSampler(Sampler):
    def __init__(self, indices: Sequence[int]) -> None:
        super().__init__()
        positive("the number of indices", len(indices))
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[position] for position in np.random.permutation(len(self)))

    def __len__(self) -> int:
        return len(self.indices)
