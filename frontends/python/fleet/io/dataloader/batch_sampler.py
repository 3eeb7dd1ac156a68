"""The indices of each batch."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from fleet._core import Error, job
from fleet.io.dataloader.dataset import IterableDataset
from fleet.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler, positive


def in_batches(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(itertools.islice(rest, size)):
        if len(batch) == size or not drop_last:
            yield batch


class BatchSampler(Sampler):
    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("a BatchSampler needs either a dataset or a sampler")
        if isinstance(dataset, IterableDataset):
            raise TypeError("an IterableDataset has no indices to sample")
        if dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("a sampler decides the order, so shuffle must be False")
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = positive("batch_size", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return self._batches_of(len(self.sampler))

    def _batches_of(self, samples: int) -> int:
        return (samples if self.drop_last else samples + self.batch_size - 1) // self.batch_size


def _place_in_job() -> tuple[int, int]:
    """This replica's index, and the number of replicas."""
    try:
        return job.replica_index(), job.replica_num()
    except Error:  # Before `init`, each trainer is a replica.
        role = job.PaddleCloudRoleMaker()
        return role.worker_index(), role.worker_num()


class DistributedBatchSampler(BatchSampler):
    """One replica's share of each global batch. Samples repeat to make the shares equal.

    The processes that hold the parts of one model are one replica, and get the same samples.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.shuffle, self.drop_last = dataset, shuffle, drop_last
        self.batch_size = positive("batch_size", batch_size)
        self._replicas = None if num_replicas is None else positive("num_replicas", num_replicas)
        self._rank = rank
        self.epoch = 0

    # The job is asked at each use, because `minimize` may divide the model after this is made.
    @property
    def nranks(self) -> int:
        return self._replicas or _place_in_job()[1]

    @nranks.setter
    def nranks(self, value: int) -> None:
        self._replicas = value

    @property
    def local_rank(self) -> int:
        return _place_in_job()[0] if self._rank is None else self._rank

    @local_rank.setter
    def local_rank(self, value: int) -> None:
        self._rank = value

    def set_epoch(self, epoch: int) -> None:
        """The epoch is the seed of the shuffle. Without this call, each iteration adds 1."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        replicas, rank = self.nranks, self.local_rank
        if not 0 <= rank < replicas:
            raise ValueError(f"there is no rank {rank} among {replicas} replicas")
        order = np.resize(np.arange(len(self.dataset)), self._share() * replicas)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for start in range(0, len(order), step := self.batch_size * replicas):
            batch = order[start : start + step].reshape(replicas, -1)[rank]
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch.tolist()

    def __len__(self) -> int:
        return self._batches_of(self._share())

    def _share(self) -> int:
        return (len(self.dataset) + self.nranks - 1) // self.nranks
