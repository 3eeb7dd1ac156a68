"""FleetX's two models for parameter servers, which have loaders of their own."""

import itertools
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fleet._core import applications as _native
from fleet._core import job as _job

_Path = str | PathLike[str]


class MultiSlotCTR(_native.Application):
    """CTR-DNN, for Criteo's click logs."""

    def __init__(self, sparse_feature_dim: int = 1_000_001, embedding_size: int = 10) -> None:
        super().__init__(_native.ctr(sparse_feature_dim, embedding_size))
        self._rows = sparse_feature_dim

    def load_criteo_from_file(
        self, train_files_path: _Path, batch_size: int = 1000, shuffle: bool = True
    ) -> _native.Loader:
        """This trainer's part of a file or a folder of Criteo's lines."""
        return _native.criteo_loader(self, train_files_path, self._rows, batch_size, shuffle)


class _SkipGrams:
    """The batches of this trainer's lines. Each iteration draws new windows and negatives."""

    def __init__(
        self,
        counts: Sequence[int],
        files: Sequence[_Path],
        window: int,
        negatives: int,
        batch_size: int,
    ) -> None:
        weights = np.cumsum(np.power(counts, 0.75))
        self._bounds = weights / weights[-1]
        self._files = sorted(map(Path, files))
        self._window, self._negatives, self._batch_size = window, negatives, batch_size
        self._random = np.random.default_rng(_job.replica_index())

    def _sentences(self) -> Iterator[list[int]]:
        turns = itertools.cycle(range(_job.replica_num()))
        for path in self._files:
            with path.open() as file:
                for number, line in enumerate(file, 1):
                    if next(turns) != _job.replica_index():
                        continue
                    words = line.split()
                    if not all(
                        word.isdecimal() and int(word) < len(self._bounds) for word in words
                    ):
                        raise ValueError(f"{path}:{number}: a word is not an id of the dictionary")
                    yield list(map(int, words))

    def _pairs(self) -> Iterator[tuple[int, int]]:
        for words in self._sentences():
            for at, reach in enumerate(self._random.integers(1, self._window + 1, len(words))):
                for near in words[max(at - reach, 0) : at] + words[at + 1 : at + 1 + reach]:
                    yield words[at], near

    def __iter__(self) -> Iterator[list[NDArray[np.int64]]]:
        pairs = self._pairs()
        while batch := list(itertools.islice(pairs, self._batch_size)):
            drawn = self._bounds.searchsorted(self._random.random((len(batch), self._negatives)))
            yield [*np.hsplit(np.array(batch), 2), drawn]


class Word2vec(_native.Application):
    """Skip-gram with negative sampling."""

    def __init__(
        self, dict_size: int = 354_051, embedding_size: int = 300, neg_num: int = 5
    ) -> None:
        super().__init__(_native.skip_gram(dict_size, embedding_size, neg_num))
        self._words, self._negatives = dict_size, neg_num

    def load_reader_from_file(
        self,
        dict_path: _Path,
        file_list: Sequence[_Path],
        window_size: int = 5,
        batch_size: int = 100,
    ) -> _SkipGrams:
        """Line i of the dictionary has word i and its count. The files have sentences of such ids.

        Give every trainer all the files. Each takes its share of the lines.
        """
        lines = [line.split() for line in Path(dict_path).read_text().splitlines()]
        for number, fields in enumerate(lines, 1):
            if len(fields) != 2 or not fields[1].isdecimal():
                raise ValueError(f"{dict_path}:{number}: expected a word and its count")
        if not 0 < len(lines) <= self._words:
            raise ValueError(f"{dict_path} has {len(lines)} words, but dict_size is {self._words}")
        if window_size < 1 or batch_size < 1:
            raise ValueError("window_size and batch_size must be 1 or more")
        counts = [int(count) for _, count in lines]
        return _SkipGrams(counts, file_list, window_size, self._negatives, batch_size)
